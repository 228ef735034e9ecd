#include "advise/choice.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/statistics.hpp"

namespace scalecast {
namespace {

constexpr double paying_gain = 1.4;  // Doubling the workers for less raises the cost by over 40%.
constexpr double real_chance = 0.25;
constexpr size_t most_rivals = 3;
constexpr int most_workers_tried = 1024;

std::string time_and_cost(const Candidate& c) {
  return show(c.time()) + (c.prediction.finish->usd ? " for " + show_usd(c.usd()) : "");
}

std::string verdict(const Choice& choice) {
  const Candidate& first = choice.candidates[0];
  const Goal& goal = choice.goal;
  const std::string what = describe(first.prediction.scenario);
  if (!choice.goal_met) return fmt::format("Nothing meets the goal. The nearest is {}: {}.", what, first.obstacle);
  Names limits;
  if (goal.deadline) limits.push_back("the deadline of " + show(*goal.deadline));
  if (goal.budget) limits.push_back("the budget of " + show_usd(*goal.budget));
  return fmt::format("Rent {}. It trains on {} in {}, the {} of {}{}, and is limited by {}.", what, goal.work_text(),
                     time_and_cost(first), goal.minimize_time ? "fastest" : "cheapest",
                     counted(static_cast<long long>(choice.considered), "candidate"),
                     limits.empty() ? "" : " that keeps " + join(limits, " and "),
                     first.prediction.bottleneck.resource);
}

std::string device_of(const Candidate& c) {
  return device_key(c.prediction.scenario, c.prediction.scenario.cluster.workers[0]);
}

/// The fewest of its machines, without servers, that the job fits; or else the job as it is.
Scenario smallest_trial(Scenario whole, const Predictor& predictor) {
  Scenario trial = whole;
  trial.cluster.workers.resize(1);
  trial.cluster.workers[0].processes = 1;
  trial.cluster.servers.count = 0;
  if (uses_servers(trial.training.strategy)) trial.training.strategy = Strategy::allreduce;
  int& machines = trial.cluster.workers[0].count;
  for (machines = machines_for_whole_replicas(trial); machines <= whole.cluster.worker_count(); machines *= 2) {
    if (predictor.memory(trial).fits()) return trial;
  }
  return whole;
}

void find_rivals(Choice& choice, const Predictor& predictor) {
  const Candidate& best = choice.candidates[0];
  const Uncertainty& ours = best.prediction.uncertainty;
  for (size_t i = 1; i < choice.candidates.size() && choice.indistinguishable.size() < most_rivals; ++i) {
    const Candidate& rival = choice.candidates[i];
    if (!rival.obstacle.empty()) break;
    const Uncertainty& theirs = rival.prediction.uncertainty;
    // An error in the model's work hits both alike; only what differs between them can change their order.
    const double between_devices =
        std::min(std::hypot(ours.compute, theirs.compute), built_in_constants().at("ranges.other_gpu").as_number());
    const double doubt =
        std::hypot(device_of(best) == device_of(rival) ? ours.compute - theirs.compute : between_devices,
                   ours.communication, theirs.communication);
    const double gap =
        std::log(choice.goal.minimize_time ? rival.time() / best.time() : (rival.usd() + 1e-12) / (best.usd() + 1e-12));
    if (doubt > 0 && normal_cdf(-gap / doubt) >= real_chance) choice.indistinguishable.push_back(i);
  }
  if (choice.indistinguishable.empty()) return;
  const Candidate& rival = choice.candidates[choice.indistinguishable[0]];
  const Uncertainty& theirs = rival.prediction.uncertainty;
  const bool device_decides = device_of(best) != device_of(rival);
  const bool ours_is_vaguer =
      device_decides ? ours.compute >= theirs.compute : ours.communication >= theirs.communication;
  Scenario trial = (ours_is_vaguer ? best : rival).prediction.scenario;
  if (device_decides) trial = smallest_trial(std::move(trial), predictor);
  const auto hourly = trial.cluster.usd_per_hour();
  choice.deciding_measurement =
      fmt::format("To settle it, train for ten minutes on {}{}, and add the speed under `observed`.", describe(trial),
                  hourly ? " (about " + show_usd(*hourly / 4) + " with start-up)" : "");
}

void find_scaling_limit(Choice& choice, const Predictor& predictor) {
  Scenario scenario = choice.candidates[0].prediction.scenario;
  if (scenario.training.strategy == Strategy::single) scenario.training.strategy = Strategy::allreduce;
  const int unit = machines_for_whole_replicas(scenario);
  const int left_over = scenario.cluster.workers[0].count % unit;  // They make whole replicas with the other groups.
  const auto speed_with = [&](int workers) {
    scenario.cluster.workers[0].count = workers + left_over;
    return predictor.samples_per_second(scenario);
  };
  int workers = scenario.training.backup_workers + unit;
  double speed = speed_with(workers);
  // The step from one machine to two pays for the network once, so it does not end the search by itself.
  for (; workers < most_workers_tried; workers *= 2) {
    const double doubled = speed_with(2 * workers);
    if (doubled < speed * paying_gain && (workers > 1 || speed_with(8) < speed * 4)) {
      choice.useful_workers = workers;
      choice.scaling_limit =
          fmt::format("Past {} of this kind, more stop paying: twice as many would be {} times as fast.",
                      counted(workers, "worker"), show_number(doubled / speed));
      return;
    }
    speed = doubled;
  }
  choice.scaling_limit = fmt::format("Up to {} workers of this kind, each doubling gives at least {} times the speed.",
                                     most_workers_tried, paying_gain);
}

/// Nothing if the file's own cluster cannot run its layout, as when it names none.
std::optional<Count> stated_global_batch(const ScenarioFile& file) {
  try {
    return file.resolve().global_batch();
  } catch (const InputError&) {
    return {};
  }
}

void add_warnings(Choice& choice, const Predictor& predictor) {
  const Prediction& first = choice.candidates[0].prediction;
  const Count batch = first.scenario.global_batch();
  if (predictor.file().document().at("training.batch_size").is_null()) {
    choice.warnings.push_back(
        fmt::format("No batch size was given; this uses {} on each device, {} in all. Set goal.max_global_batch to "
                    "what is known to converge.",
                    first.scenario.training.batch_size, batch));
  } else if (const Count before = stated_global_batch(predictor.file()).value_or(batch);
             before != batch && choice.goal.global_batch != batch) {
    choice.warnings.push_back(fmt::format(
        "This changes the global batch from {} to {}, which can change convergence. goal.global_batch holds it fixed.",
        before, batch));
  }
  if (choice.goal_met && first.finish->chance_late > real_chance) {
    const auto safer = std::ranges::find_if(choice.candidates, [](const Candidate& c) {
      return c.obstacle.empty() && c.prediction.finish->chance_late < 0.1;
    });
    if (safer != choice.candidates.end()) {
      choice.warnings.push_back(fmt::format("The deadline is close. {} has under a 10% chance of missing it: {}.",
                                            describe(safer->prediction.scenario), time_and_cost(*safer)));
    }
  }
  if (!choice.failures.empty()) {
    choice.warnings.push_back(fmt::format("{} could not be predicted. The first: {}",
                                          counted(std::ssize(choice.failures), "combination"), choice.failures[0]));
  }
  choice.warnings.insert(choice.warnings.end(), first.warnings.begin(), first.warnings.end());
}

}  // namespace

Choice choose(const Predictor& predictor, const SearchOptions& options) {
  Choice choice{search(predictor, options)};
  for (size_t i = 0; i < choice.candidates.size(); ++i) {
    if (choice.candidates[i].on_frontier) choice.frontier.push_back(i);
  }
  if (choice.candidates.empty())
    throw RunError("no candidate could be simulated" + (choice.failures.empty() ? "" : ": " + choice.failures[0]));
  std::ranges::sort(choice.frontier, {}, [&](size_t i) { return choice.candidates[i].time(); });
  if (!choice.frontier.empty()) choice.fastest = choice.frontier.front();
  if (!choice.frontier.empty() && choice.priced) choice.cheapest = choice.frontier.back();

  Candidate& first = choice.candidates[0];
  Prediction advised = predictor.predict(first.set);
  first.prediction.advice = std::move(advised.advice);
  first.prediction.no_gain = std::move(advised.no_gain);
  if (!predictor.goal().has_work())
    std::ranges::copy(finish_assumptions(choice.goal, first.prediction.scenario),
                      std::back_inserter(choice.assumptions));
  std::ranges::copy(choice.assumptions, std::back_inserter(first.prediction.assumptions));
  choice.goal_met = first.obstacle.empty();
  choice.verdict = verdict(choice);
  if (choice.goal_met) find_rivals(choice, predictor);
  find_scaling_limit(choice, predictor);
  if (choice.goal.global_batch) choice.scaling_limit += " That is with a global batch that grows with them.";
  add_warnings(choice, predictor);
  return choice;
}

}  // namespace scalecast

#include "advise/search.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "advise/search_space.hpp"
#include "core/forked.hpp"
#include "core/progress.hpp"
#include "core/serialize.hpp"
#include "core/yaml.hpp"

namespace scalecast {

/// A search asks for no trace.
template <class Archive>
void serialize(Archive& archive, Simulated& result) {
  archive(result.samples_per_second, result.rank_steps_per_second, result.updates_per_second, result.step,
          result.critical_path, result.utilisation, result.shortcuts);
}

namespace {

constexpr double usual_samples = 1e8;
constexpr size_t round_size = 24;  // Fixed, so that what is pruned does not depend on the number of cores.
constexpr double near_tie = 1.05;  // Those this close are simulated anyway, to be shown as alternatives.

struct Entry {
  size_t index;
  Settings set;
  Scenario scenario;
  std::string limit;  ///< The limit that it breaks, known without simulating.
  Finish bound;
};

std::string broken_limit(const Goal& goal, const Scenario& scenario, const MemoryUse& memory) {
  int gpus = 0;
  for (const WorkerGroup& group : scenario.cluster.workers) gpus += group.count * group.gpus;
  const Count batch = scenario.global_batch();
  if (goal.max_gpus && gpus > *goal.max_gpus)
    return fmt::format("its {} GPUs are over the quota of {}", gpus, *goal.max_gpus);
  if (goal.global_batch && batch != *goal.global_batch)
    return fmt::format("its global batch is {}, not {}", batch, *goal.global_batch);
  if (goal.max_global_batch && batch > *goal.max_global_batch)
    return fmt::format("its global batch of {} is over {}", batch, *goal.max_global_batch);
  return memory.fits() ? "" : describe(*memory.overflow());
}

/// How far past the deadline or budget, as a factor; at most 1 when both are kept.
double overrun(const Goal& goal, const Finish& finish) {
  const double late = goal.deadline ? finish.time / *goal.deadline : 0;
  return std::max(late, goal.budget ? finish.usd.value_or(0) / std::max(*goal.budget, 1e-9) : 0);
}

std::string missed_target(const Goal& goal, const Finish& finish) {
  Names misses;
  if (goal.deadline && finish.time > *goal.deadline)
    misses.push_back(fmt::format("it takes {} against a deadline of {}", show(finish.time), show(*goal.deadline)));
  if (goal.budget && finish.usd > *goal.budget)
    misses.push_back(fmt::format("it costs {} against a budget of {}", show_usd(*finish.usd), show_usd(*goal.budget)));
  return join(misses, " and ");
}

class Search {
 public:
  Search(const Predictor& predictor, const SearchOptions& options)
      : predictor_(predictor), file_(predictor.file()), options_(options) {
    result_.goal = predictor.goal();
    if (result_.goal.has_work()) return;
    result_.goal.samples = usual_samples;
    result_.assumptions.push_back({"goal.samples", show_count(usual_samples)});
  }

  SearchResult run() && {
    list_entries();
    settle_objective();
    std::erase_if(entries_, [&](const Entry& entry) {
      return options_.only ? !options_.only->contains(entry.index) : entry.index % options_.shards != options_.shard;
    });
    const bool any_allowed = std::ranges::any_of(entries_, &std::string::empty, &Entry::limit);
    if (!options_.exhaustive && any_allowed)
      std::erase_if(entries_, [](const Entry& entry) { return !entry.limit.empty(); });
    for (Entry& entry : entries_) entry.bound = finish_at_best(entry.scenario, predictor_.speed_bound(entry.scenario));
    std::ranges::stable_sort(entries_, {},
                             [&](const Entry& entry) { return entry.bound.time.value * entry.bound.usd.value_or(1); });
    Progress progress("searching");
    for (size_t next = 0; next < entries_.size();) {
      std::vector<const Entry*> round;
      for (; next < entries_.size() && round.size() < round_size * (options_.exhaustive ? 8 : 1); ++next) {
        if (!prunes() || !beaten(entries_[next].bound)) round.push_back(&entries_[next]);
      }
      // Children take turns over the round, so the long simulations are shared out evenly if they come together.
      std::stable_partition(round.begin(), round.end(),
                            [](const Entry* entry) { return entry->scenario.training.strategy == Strategy::ps_async; });
      simulate(round);
      progress.update(static_cast<double>(next), static_cast<double>(entries_.size()));
    }
    rank();
    result_.simulated = result_.candidates.size();
    return std::move(result_);
  }

 private:
  /// Gives each device an equal share of the goal's global batch, in the fewest micro-steps no larger than its own.
  void hold_global_batch(Settings& set, Scenario& scenario) const {
    const auto searched = [&](const char* key) {
      return !file_.document()["search"].is_null() && std::ranges::count(set, key, &Setting::key) > 0;
    };
    const Training& training = scenario.training;
    const Count devices = scenario.global_batch() / training.batch_size / training.accumulation;
    const Count wanted = *result_.goal.global_batch;
    if (wanted % devices != 0 || searched("training.accumulation")) return;
    const Count share = wanted / devices;
    Count steps = (share + training.batch_size - 1) / training.batch_size;
    while (share % steps != 0 && steps < 100'000) ++steps;
    if (searched("training.batch_size") && share != steps * training.batch_size) return;
    std::erase_if(set, [](const Setting& setting) { return setting.key == "training.batch_size"; });
    set.push_back({"training.batch_size", Node::scalar(std::to_string(share / steps))});
    set.push_back({"training.accumulation", Node::scalar(std::to_string(steps))});
    scenario = file_.resolve(set);
  }

  void list_entries() {
    std::set<ScenarioIdentity> seen;
    std::optional<InputError> first_error;
    for (Settings& set : file_.document()["search"].is_null() ? default_space(predictor_) : explicit_space(file_)) {
      try {
        Scenario scenario = file_.resolve(set);
        if (result_.goal.global_batch) hold_global_batch(set, scenario);
        if (!seen.emplace(scenario).second) continue;
        std::string limit = broken_limit(result_.goal, scenario, predictor_.memory(scenario));
        entries_.push_back({entries_.size(), std::move(set), std::move(scenario), std::move(limit)});
      } catch (const InputError& error) {
        if (!first_error) first_error = error;
        result_.failures.emplace_back(error.what());
      }
    }
    if (entries_.empty()) throw InputError(first_error->what());
    result_.considered = entries_.size();
    predictor_.compile(entries_[0].scenario);  // What would fail them all is reported as bad input.
  }

  void settle_objective() {
    const auto unpriced =
        std::ranges::find_if(entries_, [](const Entry& entry) { return !entry.scenario.cluster.usd_per_hour(); });
    result_.priced = unpriced == entries_.end();
    if (result_.priced) return;
    const Node& goal = file_.document()["goal"];
    if (result_.goal.budget || (!result_.goal.minimize_time && !goal["minimize"].is_null())) {
      goal.fail("a goal about cost needs a price for " + describe(unpriced->scenario) +
                "; set cluster.workers.price or cluster.workers.instance");
    }
    if (!result_.goal.minimize_time)
      result_.assumptions.push_back({"goal.minimize", "time, since there are no prices"});
    result_.goal.minimize_time = true;
  }

  bool prunes() const { return !options_.exhaustive && !options_.only; }

  Finish finish_at_best(const Scenario& scenario, double speed_bound) const {
    Goal hopeful = result_.goal;
    hopeful.preemptions_per_hour = 0;
    return finish_of(hopeful, scenario, speed_bound);
  }

  bool beaten(const Finish& bound) const {
    return std::ranges::any_of(frontier_, [&](const Finish& known) {
      return result_.priced ? known.time < bound.time && *known.usd * near_tie < *bound.usd
                            : known.time * near_tie < bound.time;
    });
  }

  /// Nothing if a closer look shows that it is beaten.
  std::optional<Simulated> simulate(const Entry& entry) const {
    const CompiledScenario compiled = predictor_.compile(entry.scenario);
    const std::optional<double> bound = prunes() ? predictor_.close_speed_bound(compiled) : std::nullopt;
    if (bound && beaten(finish_at_best(entry.scenario, *bound))) return {};
    return predictor_.simulate(compiled);
  }

  void simulate(const std::vector<const Entry*>& round) {
    const std::vector<ForkedResult> results =
        map_forked(round.size(), [&](size_t i) { return to_bytes(simulate(*round[i])); });
    for (size_t i = 0; i < round.size(); ++i) {
      const Entry& entry = *round[i];
      if (!results[i].error.empty()) {
        result_.failures.push_back(describe(entry.scenario) + ": " + results[i].error);
        continue;
      }
      auto simulated = from_bytes<std::optional<Simulated>>(results[i].value);
      if (!simulated) continue;
      Candidate candidate{entry.index, entry.set,
                          predictor_.assess(predictor_.compile(entry.scenario), std::move(*simulated)), entry.limit,
                          entry.limit.empty()};
      Prediction& prediction = candidate.prediction;
      prediction.finish =
          finish_of(result_.goal, prediction.scenario, prediction.samples_per_second, prediction.uncertainty);
      if (candidate.allowed) candidate.obstacle = missed_target(result_.goal, *prediction.finish);
      const auto dominates = [](const Finish& a, const Finish& b) { return a.time <= b.time && a.usd <= b.usd; };
      if (std::ranges::none_of(frontier_, [&](const Finish& known) { return dominates(known, *prediction.finish); })) {
        std::erase_if(frontier_, [&](const Finish& known) { return dominates(*prediction.finish, known); });
        frontier_.push_back(*prediction.finish);
      }
      result_.candidates.push_back(std::move(candidate));
    }
  }

  void rank() {
    std::vector<Candidate>& all = result_.candidates;
    std::ranges::sort(all, {}, [](const Candidate& c) { return std::tuple(c.time(), c.usd(), c.index); });
    double cheapest = std::numeric_limits<double>::infinity();
    for (Candidate& candidate : all) {
      candidate.on_frontier = candidate.allowed && candidate.usd() < cheapest;
      if (candidate.on_frontier) cheapest = candidate.usd();
    }
    const Goal& goal = result_.goal;
    std::ranges::sort(all, {}, [&](const Candidate& c) {
      const double time = c.time().value;
      return std::tuple(!c.allowed, std::max(1.0, overrun(goal, *c.prediction.finish)),
                        goal.minimize_time ? time : c.usd(), goal.minimize_time ? c.usd() : time, c.index);
    });
  }

  const Predictor& predictor_;
  const ScenarioFile& file_;
  const SearchOptions& options_;
  std::vector<Entry> entries_;
  std::vector<Finish> frontier_;
  SearchResult result_;
};

}  // namespace

SearchResult search(const Predictor& predictor, const SearchOptions& options) {
  return Search(predictor, options).run();
}

}  // namespace scalecast

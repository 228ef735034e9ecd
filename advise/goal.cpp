#include "advise/goal.hpp"

#include <algorithm>
#include <cmath>

#include "core/roots.hpp"

namespace scalecast {
namespace {

constexpr Seconds usual_startup(300);
constexpr double usual_preemptions_per_hour = 0.05;

/// Losing any machine restarts the job from its checkpoint.
int spot_machines(const Cluster& cluster) {
  int count = cluster.servers.spot && cluster.servers.location == ServerLocation::dedicated ? cluster.servers.count : 0;
  for (const WorkerGroup& group : cluster.workers) count += group.spot ? group.count : 0;
  return count;
}

/// The interval t that solves (1 - rate t) exp(rate (t + checkpoint)) = 1, where expected_time is least.
Seconds best_interval(Seconds checkpoint, double rate) {
  const auto logarithm = [&](double rate_times_t) {
    return std::log1p(-rate_times_t) + rate_times_t + rate * checkpoint.value;
  };
  return Seconds(std::max(find_root(logarithm, 0, 1, 1e-12) / rate, 1.0));
}

}  // namespace

std::string Goal::work_text() const {
  return tokens ? show_count(*tokens) + " tokens" : show_count(*samples) + " samples";
}

Goal read_goal(const Node& block) {
  const auto read = [&](const char* key, auto parse) {
    return block[key].is_null() ? std::nullopt : std::optional(block[key].as(parse));
  };
  Goal goal{.minimize_time = read("minimize", canonical_name) == "time",
            .deadline = read("deadline", parse_seconds),
            .budget = read("budget", parse_plain),
            .max_gpus = read("max_gpus", parse_count),
            .global_batch = read("global_batch", parse_count),
            .max_global_batch = read("max_global_batch", parse_count),
            .startup = read("startup", parse_seconds),
            .preemptions_per_hour = read("preemptions_per_hour", parse_plain),
            .spot = !block["spot"].is_null() && block["spot"].as_bool(),
            .cloud = read("cloud", canonical_name).value_or("")};
  if (const auto samples = read("samples", parse_count)) goal.samples = static_cast<double>(*samples);
  if (const auto tokens = read("tokens", parse_count)) goal.tokens = static_cast<double>(*tokens);
  if (goal.samples && goal.tokens) block["tokens"].fail("give the work as samples or as tokens, not both");
  if (!goal.has_work() && (goal.deadline || goal.budget))
    block.fail("a deadline or budget needs goal.samples or goal.tokens, the work to do");
  return goal;
}

Seconds expected_time(Seconds work, Seconds interval, Seconds checkpoint, Seconds restart, double failure_rate) {
  const double exponent = std::min(300.0, failure_rate * (interval + checkpoint).value);
  return Seconds(std::exp(std::min(300.0, failure_rate * restart.value)) * std::expm1(exponent) / failure_rate) *
         (work / interval);
}

Finish finish_of(const Goal& goal, const Scenario& scenario, double samples_per_second,
                 const Uncertainty& uncertainty) {
  const Seconds startup = goal.startup.value_or(usual_startup);
  const double rate =
      spot_machines(scenario.cluster) * goal.preemptions_per_hour.value_or(usual_preemptions_per_hour) / 3600;
  if (goal.tokens && !scenario.tokens_in_a_sample())
    throw InputError("goal.tokens needs a model of sequences; set training.sequence_length, or give goal.samples");
  const double samples =
      goal.tokens ? *goal.tokens / static_cast<double>(*scenario.tokens_in_a_sample()) : *goal.samples;
  Seconds training(samples / samples_per_second);
  Finish finish;
  if (rate > 0) {
    const Seconds stall = checkpoint_stall(scenario, costs_for(scenario, scenario.cluster.workers[0]));
    const std::optional<Seconds>& stated = scenario.training.checkpoint.interval;
    const Seconds work = stated ? training / (1 + stall / *stated) : training;  // The speed has those stalls in it.
    finish.checkpoint_interval = best_interval(stall, rate);
    const Seconds interval = stated.value_or(*finish.checkpoint_interval);
    // Nothing need be saved after the last stretch.
    training = work > interval ? expected_time(work - interval, interval, stall, startup, rate) +
                                     expected_time(interval, interval, {}, startup, rate)
                               : expected_time(work, work, {}, startup, rate);
    finish.preemptions = rate * training.value;
  }
  finish.time = startup + training;
  if (const auto hourly = scenario.cluster.usd_per_hour()) finish.usd = *hourly * finish.time.value / 3600;
  if (goal.deadline) {
    finish.chance_late = *goal.deadline > startup ? uncertainty.chance_below(training / (*goal.deadline - startup)) : 1;
  }
  return finish;
}

std::vector<Assumption> finish_assumptions(const Goal& goal, const Scenario& scenario) {
  std::vector<Assumption> used;
  if (!goal.startup) used.push_back({"goal.startup", show(usual_startup)});
  if (spot_machines(scenario.cluster) > 0 && !goal.preemptions_per_hour) {
    used.push_back({"goal.preemptions_per_hour", show_number(usual_preemptions_per_hour) + " for each spot machine"});
  }
  return used;
}

}  // namespace scalecast

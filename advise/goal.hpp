#pragma once

// What the user wants done, and what it takes a cluster of a given speed to do it.

#include <optional>

#include "advise/prediction.hpp"

namespace scalecast {

struct Goal {
  bool minimize_time = false;
  std::optional<double> samples, tokens;  ///< At most one of them.
  std::optional<Seconds> deadline;
  std::optional<double> budget;
  std::optional<Count> max_gpus, global_batch, max_global_batch;
  std::optional<Seconds> startup;
  std::optional<double> preemptions_per_hour;  ///< For each spot machine.
  bool spot = false;
  std::string cloud;

  bool has_work() const { return samples || tokens; }
  /// "2B tokens"
  std::string work_text() const;
};

Goal read_goal(const Node& block);

/// The goal must have work. `uncertainty` is the standard deviation of the logarithm of the speed.
Finish finish_of(const Goal& goal, const Scenario& scenario, double samples_per_second,
                 const Uncertainty& uncertainty = {});
/// The defaults that `finish_of` used.
std::vector<Assumption> finish_assumptions(const Goal& goal, const Scenario& scenario);

/// The expected time for `work` with a checkpoint after each `interval` of it, when failures come at random with
/// `failure_rate` a second and each loses the work since the last checkpoint and then takes `restart` (Daly 2006).
Seconds expected_time(Seconds work, Seconds interval, Seconds checkpoint, Seconds restart, double failure_rate);

}  // namespace scalecast

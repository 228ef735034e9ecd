#pragma once

#include "advise/goal.hpp"
#include "advise/prediction.hpp"

namespace scalecast {

/// Answers for a scenario file and its variations, from one fit of its observations. It forks, so the process must
/// have no other threads.
class Predictor {
 public:
  /// `file` must outlive it.
  Predictor(const ScenarioFile& file, std::optional<Profile> profile, SimulationOptions options = {});

  /// Everything about the file's scenario with `changes`, advice included.
  Prediction predict(const Settings& changes = {}) const;
  /// The same for any scenario, without advice.
  Prediction assess(Scenario scenario) const;
  /// For one whose simulation is already done.
  Prediction assess(const Prepared& prepared, SimulationResult result) const;

  /// Throws an InputError if nothing says how fast the scenario's devices are.
  Prepared prepare(Scenario scenario) const;
  SimulationResult simulate(const Prepared& prepared) const;
  double samples_per_second(Scenario scenario) const {
    return simulate(prepare(std::move(scenario))).samples_per_second;
  }
  /// A speed that no simulation of it can beat. It needs no plan, and so is much cheaper.
  double speed_bound(const Scenario& scenario) const;

  /// Without the plan.
  ComputeBasis basis(const Scenario& scenario) const { return preparer_.prepare_times(scenario).basis(); }

  const ScenarioFile& file() const { return file_; }
  const Goal& goal() const { return goal_; }
  const std::vector<Observation>& observations() const { return observations_; }

 private:
  double one_device_speed(const Scenario& scenario) const;

  const ScenarioFile& file_;
  Preparer preparer_;
  SimulationOptions options_;
  Goal goal_;
  std::vector<Observation> observations_;
  ObservationFit fit_;
  mutable std::map<std::string, double> one_device_speeds_;
};

}  // namespace scalecast

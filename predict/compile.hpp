#pragma once

// From a scenario to what the simulator takes: its program, its topology and its times.

#include <deque>
#include <map>
#include <optional>

#include "plan/memory.hpp"
#include "plan/planner.hpp"
#include "predict/corrections.hpp"
#include "predict/simulator_input.hpp"

namespace scalecast {

/// A simulation's result in the scenario's terms, with the stalls for checkpoints added.
struct Simulated : SimulationResult {
  double samples_per_second = 0;

  /// Of the critical path.
  double share_of(BottleneckKind kind) const;
  /// Every part of the step alike.
  void speed_up(double factor);
};

/// A scenario with its program and its numbers, before any correction.
struct CompiledScenario {
  Scenario scenario;  ///< With its groups in canonical order, what the profile measured, and the assumptions to match.
  std::shared_ptr<const Program> program;
  std::vector<std::shared_ptr<const KernelTimes>> kernels;  ///< By group of workers.
  std::vector<Costs> costs;

  std::vector<GroupTimes> times(const Corrections& corrections) const;
  Simulated simulate(const Corrections& corrections, const SimulationOptions& options) const;
  /// In samples a second, where asynchronous_bound has one.
  std::optional<double> speed_bound(const Corrections& corrections) const;
  /// The least trusted of its groups'.
  ComputeBasis basis() const;
};

/// Joins scenarios with the constants and the profile. It remembers what most of a search's candidates share.
class ScenarioCompiler {
 public:
  explicit ScenarioCompiler(std::optional<Profile> profile, const Node& constants = built_in_constants())
      : profile_(std::move(profile)), constants_(constants) {}

  CompiledScenario compile(Scenario scenario, Detail detail = Detail::abridged) const;
  /// Without the program, for those who only want the times.
  CompiledScenario compile_times(Scenario scenario) const;
  /// With its groups in canonical order, and the links that the profile measured.
  Scenario as_simulated(Scenario scenario) const;
  MemoryUse memory(Scenario scenario) const;
  const std::optional<Profile>& profile() const { return profile_; }

 private:
  /// All that kernel times can depend on. A field that they do not depend on only makes the cache miss more often.
  struct KernelInputs {
    KernelInputs(const Scenario& scenario, const WorkerGroup& group, const Costs& costs);

    std::shared_ptr<const Graph> model;
    Training training;
    Implementation implementation;
    WorkerGroup device;
    std::vector<double> kernel_factors;

    auto operator<=>(const KernelInputs&) const = default;
  };

  PlanRequest request_for(const Scenario& scenario, Detail detail) const;
  std::shared_ptr<const Program> program_for(const PlanRequest& request) const;

  std::optional<Profile> profile_;
  const Node& constants_;
  mutable std::map<KernelInputs, std::shared_ptr<const KernelTimes>> kernels_;
  mutable std::map<std::shared_ptr<const Graph>, MemoryFit> memory_fits_;
  mutable std::map<PlanRequest, ProgramMemory> memories_;
  mutable std::deque<std::pair<PlanRequest, std::shared_ptr<const Program>>> recent_programs_;
};

}  // namespace scalecast

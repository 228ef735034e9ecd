#pragma once

#include <map>
#include <optional>

#include "predict/corrections.hpp"
#include "sim/simulate.hpp"

namespace scalecast {

/// A scenario with its plan and its numbers, before any correction.
struct Prepared {
  Scenario scenario;  ///< With what the profile measured, and the assumptions to match.
  StepPlan plan;
  std::vector<std::shared_ptr<const KernelTimes>> kernels;  ///< By group.
  std::vector<Costs> costs;

  std::vector<GroupTimes> times(const Corrections& corrections) const;
  SimulationResult simulate(const Corrections& corrections, const SimulationOptions& options) const;
  /// The least trusted of its groups'.
  ComputeBasis basis() const;
};

/// Joins scenarios with the constants and the profile. It remembers kernel times, which most of a search shares.
class Preparer {
 public:
  explicit Preparer(std::optional<Profile> profile, const Node& constants = built_in_constants())
      : profile_(std::move(profile)), constants_(constants) {}

  Prepared prepare(Scenario scenario) const;
  /// Without the plan, for those who only want the times.
  Prepared prepare_times(Scenario scenario) const;
  const std::optional<Profile>& profile() const { return profile_; }

 private:
  std::optional<Profile> profile_;
  const Node& constants_;
  mutable std::map<std::pair<std::shared_ptr<const Graph>, std::string>, std::shared_ptr<const KernelTimes>> kernels_;
};

}  // namespace scalecast

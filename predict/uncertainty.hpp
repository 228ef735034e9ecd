#pragma once

#include "predict/observations.hpp"

namespace scalecast {

/// Standard deviations of the logarithm of a predicted speed.
struct Uncertainty {
  double compute = 0;        ///< From not knowing the device's speed.
  double communication = 0;  ///< From not knowing what the cluster loses.

  double total() const;
  /// The factor either way that holds the truth 80% of the time.
  double factor() const;
};

/// It grows with the distance from what was measured, and with the share of the step that is not compute.
Uncertainty uncertainty_of(const CompiledScenario& compiled, const Simulated& result,
                           const std::vector<Observation>& observations, const ObservationFit& fit);

/// The share of the critical path in which the device computes or waits for its launches.
double compute_share(const Simulated& result);

}  // namespace scalecast

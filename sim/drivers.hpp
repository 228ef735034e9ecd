#pragma once

// The ways to get a steady state out of a Runner.

#include <vector>

#include "sim/runner.hpp"

namespace scalecast {

struct SteadyState {
  std::vector<double> steps_per_second;  ///< Of one worker of each group, counting those that make an update.
  std::vector<Delay> critical_path;      ///< In any scale.
  double bytes_per_step = 0;
};

/// Runs all of the layout's workers together until their pace has settled.
SteadyState run_together(const Simulation& simulation, Runner& runner);

/// Runs one asynchronous worker of each group on the capacity that the others leave, and finds the pace at which that
/// worker is as fast as the others were taken to be.
SteadyState run_among_others(const Simulation& simulation, Runner& runner);

}  // namespace scalecast

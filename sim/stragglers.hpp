#pragma once

#include "scenario/scenario.hpp"

namespace scalecast {

/// That at least one of `devices` is delayed in a step.
double straggling_chance(const Stragglers& stragglers, int devices);

/// The seconds that stragglers add to the average step of a folded worker of `group`, which otherwise takes `step`.
double mean_straggler_stall(const Scenario& scenario, const WorkerGroup& group, double step);

}  // namespace scalecast

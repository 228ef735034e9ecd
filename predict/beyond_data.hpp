#pragma once

#include "scenario/scenario.hpp"

namespace scalecast {

/// The ways in which a scenario lies outside all the measurements that the model was fitted on or checked against.
Names beyond_data(const Scenario& scenario);

/// The first of the workers' GPUs whose architecture is in none of our measurements, or null.
const Gpu* unmeasured_gpu(const Cluster& cluster);

}  // namespace scalecast

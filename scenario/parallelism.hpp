#pragma once

#include "scenario/scenario.hpp"

namespace scalecast {

/// Fills `training.parallel` from its block, once the model, the strategy and the cluster are known. Throws an
/// InputError that names the rule which a layout breaks, and notes under the assumptions what does not divide evenly.
void read_parallelism(Scenario& scenario, const Node& block);

}  // namespace scalecast

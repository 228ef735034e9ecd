#pragma once

#include <vector>

#include "plan/step_plan.hpp"

namespace scalecast {

/// The trainable variables as pieces, in the order of their creation: on servers by the scenario's placement, or whole
/// on every worker when there are none.
std::vector<Piece> place_variables(const Scenario& scenario);

}  // namespace scalecast

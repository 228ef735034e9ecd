#pragma once

#include "scenario/scenario.hpp"

namespace scalecast {

/// The ways in which a scenario lies outside all the measurements that the model was fitted on or checked against.
Names beyond_data(const Scenario& scenario);

}  // namespace scalecast

#pragma once

#include "hardware/profile.hpp"
#include "plan/program.hpp"
#include "scenario/scenario.hpp"

namespace scalecast {

/// With which the plan of the job that was measured has the memory that was measured. `scenario` is any of that model;
/// see is_measured_model.
MemoryFit fit_to_measured_memory(const Profile& profile, const Scenario& scenario);

}  // namespace scalecast

#pragma once

#include "scenario/compute_times.hpp"

namespace scalecast {

/// Whether the profile timed this model in the user's script, on a device that can stand for the group's.
bool script_applies(const Profile& profile, const Scenario& scenario, const WorkerGroup& group);

/// The script's times, carried to the scenario's device, batch size and precision. Needs `script_applies`.
KernelTimes script_times(const Profile& profile, const Scenario& scenario, const WorkerGroup& group,
                         const Costs& costs);

}  // namespace scalecast

#pragma once

#include "hardware/profile.hpp"
#include "scenario/constants.hpp"

namespace scalecast {

/// Gives the scenario the link rates of a profile that was measured across a real network, where the scenario does not
/// state its own. A loopback measurement changes nothing here.
void apply_measured_links(const Profile& profile, Scenario& scenario);

/// Replaces the costs that the profile measured, unless the scenario sets them, and says which in `used`.
void apply_measured_costs(const Profile& profile, const Scenario& scenario, const WorkerGroup& group, Costs& costs,
                          std::vector<Assumption>& used);

}  // namespace scalecast

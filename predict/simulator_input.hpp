#pragma once

#include "scenario/compute_times.hpp"
#include "sim/simulation.hpp"

namespace scalecast {

/// The numbers for one group of workers. What belongs to the framework and the network is the same in all groups.
struct GroupTimes {
  ComputeTimes compute;
  Costs costs{};
};

/// Turns the scenario's machines into a topology, and its framework's costs into times and rates.
Simulation simulator_input(const Scenario& scenario, std::shared_ptr<const Program> program,
                           const std::vector<GroupTimes>& groups, const SimulationOptions& options);

/// What one GPU can send to the others of its machine.
Bandwidth bus_rate(const WorkerGroup& group, const Costs& costs);

/// As stated, or the time to write the weights and the optimizer's state.
Seconds checkpoint_stall(const Scenario& scenario, const Costs& costs);

/// The samples a second that one machine's input pipeline gives; nothing if it is no limit.
std::optional<double> input_rate(const Training& training, const WorkerGroup& group);

}  // namespace scalecast

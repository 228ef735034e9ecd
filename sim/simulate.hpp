#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "plan/compute_times.hpp"
#include "plan/step_plan.hpp"
#include "plan/trace.hpp"
#include "scenario/constants.hpp"

namespace scalecast {

enum class BottleneckKind {
  compute,
  launch,
  input,
  interconnect,
  worker_network,
  server_network,
  server_cpu,
  coordinator,
  stragglers,
  checkpoint
};
inline Names names_of(BottleneckKind /*tag*/) {
  return {"compute",        "launch",     "input",       "interconnect", "worker_network",
          "server_network", "server_cpu", "coordinator", "stragglers",   "checkpoint"};
}

/// Something that a step can wait for.
struct Cause {
  BottleneckKind kind = BottleneckKind::compute;
  std::string resource;
  int server = -1;

  bool operator==(const Cause&) const = default;
};

/// The part of a step's critical path that one cause takes.
struct Delay {
  Cause cause;
  Seconds time;
};

/// The numbers for one group of workers. Servers and the network take the first group's costs.
struct GroupTimes {
  ComputeTimes compute;
  Costs costs{};
};

struct SimulationOptions {
  bool exact = false;  ///< Every machine, message and ring round on its own.
  bool trace = false;
  bool progress = false;
  std::uint64_t seed = 0;
};

struct Simulation {
  const Scenario& scenario;
  const StepPlan& plan;
  std::vector<GroupTimes> groups;
  SimulationOptions options;
};

struct SimulationResult {
  double samples_per_second = 0;
  double updates_per_second = 0;
  Seconds step;                      ///< One worker's, on average.
  std::vector<Delay> critical_path;  ///< Of a step, longest first.
  Bytes payload_per_step;            ///< That the simulated transfers of one worker's step carried.
  std::vector<std::string> shortcuts;
  Trace trace;
};

/// Runs the plan on SimGrid until its throughput has settled. It forks, so the caller must have no other threads.
SimulationResult simulate(const Simulation& simulation);

/// For the way from a child process to its parent.
std::string pack(const SimulationResult& result);
SimulationResult unpack(const std::string& bytes);

/// As stated, or the time to write the weights and the optimizer's state.
Seconds checkpoint_stall(const Scenario& scenario, const Costs& costs);

/// Seconds between two steps' batches at best; 0 if the input pipeline is no limit.
Seconds input_period(const Training& training, const WorkerGroup& group);

}  // namespace scalecast

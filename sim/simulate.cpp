#include "sim/simulate.hpp"

#include <fmt/core.h>

#include "core/forked.hpp"
#include "core/serialize.hpp"
#include "sim/drivers.hpp"

namespace scalecast {
namespace {

constexpr double most_unfolded_connections = 300'000;

std::vector<std::string> shortcuts_of(const Simulation& simulation, const Runner& runner) {
  std::vector<std::string> used;
  if (runner.jobs.merged) used.emplace_back("merged transfers");
  if (runner.layout.servers.size() < simulation.plan.servers) used.emplace_back("folded servers");
  if (runner.layout.mode == Layout::Mode::among_others) {
    used.emplace_back("one worker among the others' load");
  } else if (runner.workers.size() < simulation.plan.workers) {
    used.emplace_back("folded workers");
  }
  if (!simulation.options.exact && simulation.plan.servers == 0 && simulation.plan.workers > 1)
    used.emplace_back("merged ring rounds");
  return used;
}

SimulationResult simulate_here(const Simulation& simulation, Runner& runner) {
  const Scenario& scenario = simulation.scenario;
  const StepPlan& plan = simulation.plan;
  const SteadyState state = runner.layout.mode == Layout::Mode::among_others ? run_among_others(simulation, runner)
                                                                             : run_together(simulation, runner);
  const std::optional<Seconds>& interval = scenario.training.checkpoint.interval;
  const double stalled = interval ? checkpoint_stall(scenario, simulation.groups[0].costs) / *interval : 0;

  SimulationResult result{.payload_per_step = Bytes(state.bytes_per_step * plan.passes),
                          .shortcuts = shortcuts_of(simulation, runner),
                          .trace = std::move(runner.trace)};
  double worker_steps = 0;
  for (size_t index = 0; index < scenario.cluster.workers.size(); ++index) {
    const WorkerGroup& group = scenario.cluster.workers[index];
    const double steps = std::min(1e9, state.steps_per_second[index]) * group.count / plan.passes / (1 + stalled);
    worker_steps += steps;
    result.samples_per_second +=
        steps * group.devices() * static_cast<double>(scenario.training.batch_size) * scenario.training.accumulation;
  }
  result.step = Seconds(plan.workers / worker_steps);
  result.updates_per_second = plan.synchronous() ? 1 / result.step.value : worker_steps;
  if (plan.synchronous())
    result.samples_per_second = result.updates_per_second * static_cast<double>(scenario.global_batch());

  Seconds total;
  for (const Delay& delay : state.critical_path) total += delay.time;
  for (const Delay& delay : state.critical_path) {
    auto same = std::ranges::find(result.critical_path, delay.cause, &Delay::cause);
    if (same == result.critical_path.end()) same = result.critical_path.insert(same, {delay.cause});
    same->time += result.step / (1 + stalled) * (delay.time / total);
  }
  if (stalled > 0)
    result.critical_path.push_back(
        {{BottleneckKind::checkpoint, "writing checkpoints"}, result.step * stalled / (1 + stalled)});
  std::ranges::stable_sort(result.critical_path, std::greater(), &Delay::time);
  return result;
}

}  // namespace

template <class Archive>
void serialize(Archive& archive, Delay& delay) {
  archive(delay.cause.kind, delay.cause.resource, delay.cause.server, delay.time);
}

template <class Archive>
void serialize(Archive& archive, TraceEvent& event) {
  archive(event.node, event.lane, event.name, event.step, event.start, event.end);
}

template <class Archive>
void serialize(Archive& archive, SimulationResult& result) {
  archive(result.samples_per_second, result.updates_per_second, result.step, result.critical_path,
          result.payload_per_step, result.shortcuts, result.trace);
}

std::string pack(const SimulationResult& result) { return to_bytes(result); }

SimulationResult unpack(const std::string& bytes) { return from_bytes<SimulationResult>(bytes); }

Seconds checkpoint_stall(const Scenario& scenario, const Costs& costs) {
  const double state =
      4 * static_cast<double>(scenario.model->all_parameters()) * (1 + state_slots(scenario.training.optimizer));
  const Cluster& cluster = scenario.cluster;
  const int writers =
      scenario.training.strategy == Strategy::fsdp ? cluster.worker_count() : std::max(1, cluster.servers.count);
  return scenario.training.checkpoint.stall.value_or(Seconds(state / writers / costs.disk_rate));
}

Seconds input_period(const Training& training, const WorkerGroup& group) {
  if (!training.input_rate && !training.input_rate_per_cpu) return {};
  const double rate =
      std::min(training.input_rate.value_or(1e300), training.input_rate_per_cpu.value_or(1e290) * group.cpus);
  return Seconds(static_cast<double>(training.batch_size) * training.accumulation * group.devices() / rate);
}

SimulationResult simulate(const Simulation& simulation) {
  Layout layout = fold_cluster(simulation);
  const double connections = static_cast<double>(layout.workers.size()) * static_cast<double>(layout.servers.size());
  if (connections > most_unfolded_connections) {
    throw InputError(
        fmt::format("this needs each of {} connections simulated on its own, and the limit is {}; --exact, and "
                    "servers with oversubscribed racks or colocated with unlike workers, cannot be folded",
                    show_number(connections), show_number(most_unfolded_connections)));
  }
  Fabric::prepare();
  return unpack(run_forked([&] {
    // The child leaves without cleaning up, which SimGrid would take longer for than for the simulation.
    static Runner* const runner = new Runner(simulation, std::move(layout));
    return pack(simulate_here(simulation, *runner));
  }));
}

}  // namespace scalecast

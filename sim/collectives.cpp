#include "sim/collectives.hpp"

#include <algorithm>
#include <cmath>

#include "plan/traffic.hpp"

namespace scalecast {

CollectiveEngine::CollectiveEngine(const Simulation& simulation, const Fold& fold, Fabric& fabric)
    : simulation_(simulation),
      costs_(simulation.collectives),
      fabric_(fabric),
      traffic_(lay_out_traffic(simulation, fold, fabric)),
      progress_(traffic_.communicators.size()),
      network_hop_((simulation.topology.latency + costs_.network_hop).value),
      network_latency_(fabric.paths().cause({BottleneckKind::worker_network, "the collectives' latency and overhead"})),
      bus_latency_(fabric.paths().cause({BottleneckKind::interconnect, "the collectives' latency and overhead"})) {}

/// An all-reduce goes around twice, and the others once. Each lap pays the latency of every hop but one.
CollectiveEngine::Phase CollectiveEngine::ring(const Communicator& group, CollectiveKind kind, double bytes,
                                               int calls) const {
  const int laps = kind == CollectiveKind::all_reduce ? 2 : 1;
  const double gpu_hops = laps * (group.ranks - group.machines);
  return {
      .delay = calls * (costs_.overhead + costs_.gpu_hop * gpu_hops).value,
      .bytes = bytes * ring_share(kind, costs_.rings_of_machines && group.machines > 1 ? group.machines : group.ranks),
      .patterns = {group.inside, group.between},
      .rounds = std::max(1, laps * (group.machines - 1)),
      .round_latency = group.machines > 1 ? calls * network_hop_ : 0};
}

void CollectiveEngine::plan_all_reduce(const Communicator& group, double bytes, int calls,
                                       std::vector<Phase>& phases) const {
  using Algorithm = CollectiveCosts::AllReduce;
  constexpr CollectiveKind kind = CollectiveKind::all_reduce;
  const Phase around = ring(group, kind, bytes, calls);
  const double gpus = static_cast<double>(group.ranks) / group.machines;
  const double inside = calls * (costs_.overhead + costs_.gpu_hop * 2 * (gpus - 1)).value;
  if (costs_.algorithm == Algorithm::hierarchical && group.machines > 1 && gpus > 1) {
    phases = {{0, bytes * ring_share(kind, group.machines), {group.between, -1}, around.rounds, around.round_latency},
              {inside, bytes * ring_share(kind, gpus), {group.inside, -1}}};
    return;
  }
  // In a double binary tree a machine sends the data twice, except that two machines just swap it.
  const Phase up_and_down{inside + calls * 2 * std::log2(group.machines) * network_hop_,
                          bytes * (group.machines > 2 ? 2 : 1) / costs_.tree_efficiency, around.patterns};
  const bool tree_is_faster = group.machines > 2 && seconds_alone(up_and_down) < seconds_alone(around);
  const bool takes_tree = group.machines > 1 && (costs_.algorithm == Algorithm::tree ||
                                                 (costs_.algorithm == Algorithm::ring_or_tree && tree_is_faster));
  phases.push_back(takes_tree ? up_and_down : around);
}

double CollectiveEngine::seconds_alone(const Phase& phase) const {
  const double seconds_per_byte = std::max(traffic_.patterns[phase.patterns[0]].seconds_per_byte,
                                           traffic_.patterns[phase.patterns[1]].seconds_per_byte);
  return phase.delay + phase.rounds * phase.round_latency + phase.bytes * seconds_per_byte;
}

void CollectiveEngine::run(int index, CollectiveKind kind, double bytes, int calls, PathId from, Then then) {
  const Communicator& group = communicator(index);
  std::vector<Phase>& phases = progress_[index].phases;
  if (kind == CollectiveKind::all_reduce) {
    plan_all_reduce(group, bytes, calls, phases);
  } else if (kind == CollectiveKind::all_to_all) {
    const double latency = group.machines > 1 ? network_hop_ : costs_.gpu_hop.value;
    phases.push_back({calls * (costs_.overhead.value + latency), bytes / group.ranks, {group.direct, -1}});
  } else {
    phases.push_back(ring(group, kind, bytes, calls));
  }
  progress_[index].then = std::move(then);
  start_round(index, from);
}

void CollectiveEngine::send(int index, double bytes, PathId from, Then then) {
  const Communicator& channel = communicator(index);
  progress_[index].phases.push_back(
      {channel.machines > 1 ? network_hop_ : costs_.gpu_hop.value, bytes, {channel.direct, -1}});
  progress_[index].then = std::move(then);
  start_round(index, from);
}

void CollectiveEngine::start_round(int index, PathId from) {
  Progress& progress = progress_[index];
  if (!progress.phases.empty() && progress.phases.back().rounds == 0) progress.phases.pop_back();
  if (progress.phases.empty()) {
    const Then then = std::move(progress.then);
    return then(from);
  }
  Phase& phase = progress.phases.back();
  const int rounds = simulation_.exact() ? 1 : phase.rounds;  // Alike rounds run as one flow.
  const double delay = std::exchange(phase.delay, 0) + rounds * phase.round_latency;
  progress.round_bytes = phase.bytes * rounds / phase.rounds;
  phase.bytes -= progress.round_bytes;
  phase.rounds -= rounds;
  fabric_.wait(delay, from, communicator(index).machines > 1 ? network_latency_ : bus_latency_,
               [this, index](PathId at) { start_flows(index, at); });
}

void CollectiveEngine::start_flows(int index, PathId from) {
  Progress& progress = progress_[index];
  for (const int pattern : progress.phases.back().patterns) {
    if (pattern < 0) continue;
    for (const TrafficPattern::Flow& flow : traffic_.patterns[pattern].flows) {
      ++progress.flows_left;
      fabric_.send(flow.route, progress.round_bytes * flow.copies, flow.copies, from, [this, index](PathId at) {
        if (--progress_[index].flows_left == 0) start_round(index, at);
      });
    }
  }
  if (progress.flows_left == 0) start_round(index, from);
}

}  // namespace scalecast

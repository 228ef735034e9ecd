#include "sim/collectives.hpp"

#include <cmath>

namespace scalecast {

using enum BottleneckKind;

namespace {
constexpr double tree_efficiency = 0.92;
}

CollectiveSide::CollectiveSide(const Simulation& simulation, const Layout& layout, Platform& platform)
    : simulation_(simulation),
      cluster_(simulation.scenario.cluster),
      costs_(simulation.groups[0].costs),
      platform_(platform),
      machines_(cluster_.worker_count()),
      ranks_(cluster_.device_count()),
      network_cause_(platform.cause({worker_network, "the collectives' latency and overhead"})),
      bus_cause_(platform.cause({interconnect, "the collectives' latency and overhead"})) {
  if (simulation.plan.servers > 0 || ranks_ == 1) return;
  for (const WorkerClass& workers : layout.workers) add_routes(workers);
}

void CollectiveSide::add_routes(const WorkerClass& workers) {
  const WorkerGroup& group = cluster_.workers[workers.group];
  const Costs& costs = simulation_.groups[workers.group].costs;
  const Network& network = cluster_.network;
  const Training& training = simulation_.scenario.training;
  std::vector<int> links;
  const auto add = [&](BottleneckKind kind, const std::string& name, double capacity) {
    if (capacity >= 1e17) return;
    links.push_back(platform_.add_link({kind, name}, capacity));
    slowest_link_ = std::min(slowest_link_, capacity);
  };
  const std::string bus =
      name_of(group.interconnect) + (group.peer_to_peer ? " between the GPUs" : " through the host");
  if (group.gpus > 1) add(interconnect, bus, costs.bus_rate * (group.peer_to_peer ? 1 : costs.no_peer_share));
  add(machines_ > 1 ? worker_network : interconnect, name_of(training.collectives) + "'s copies in host memory",
      costs.staged_rate);
  if (group.gpus > 1) bus_routes_.push_back(platform_.add_route(links, 1));
  if (machines_ == 1) return;

  const double link = group.bandwidth.value * costs.link_efficiency;
  add(worker_network, "the workers' links", link);
  add(worker_network, "the collectives' TCP software", costs.collective_rate);
  if (group.gpus == 1) add(interconnect, "copies between host and GPU", costs.host_link_rate);
  if (group.flow_limit) {
    // NCCL runs two rings over NVLink, and each has its own connection.
    const int usual =
        group.gpus > 1 && is_nvlink(group.interconnect) && training.collectives == Collectives::nccl ? 2 : 1;
    add(worker_network, "the limit on one TCP connection",
        group.flow_limit->value * costs.link_efficiency * (network.streams > 0 ? network.streams : usual));
  }
  // A ring that keeps each rack together crosses its uplink once.
  if (racks_matter(cluster_))
    add(worker_network, "the racks' uplinks", link * network.rack_size / network.oversubscription);
  network_routes_.push_back(platform_.add_route(links, 1));
}

std::vector<CollectiveSide::Phase> CollectiveSide::phases(TaskKind kind, double bytes) const {
  const Training& training = simulation_.scenario.training;
  const double ranks = ranks_;
  const double gpus = ranks / machines_;
  const int laps = kind == TaskKind::all_reduce ? 2 : 1;
  const double hop = cluster_.network.latency.value + costs_.network_hop;
  // Gathered sparse rows are not shares of one tensor: each machine adds all of its own.
  if (kind == TaskKind::all_gather && !simulation_.plan.sharded_state) bytes *= machines_;
  const Phase ring{costs_.collective_overhead + laps * (ranks - machines_) * costs_.gpu_hop,
                   bytes * laps * (ranks - 1) / ranks, std::max(1, laps * (machines_ - 1)), machines_ > 1 ? hop : 0,
                   machines_ > 1};
  if (machines_ == 1 || kind != TaskKind::all_reduce) return {ring};

  const double inside = costs_.collective_overhead + 2 * (gpus - 1) * costs_.gpu_hop;
  const Phase tree{inside + 2 * std::log2(machines_) * hop, bytes * (machines_ > 2 ? 2 : 1) / tree_efficiency};
  if (training.algorithm == Algorithm::hierarchical && !bus_routes_.empty()) {
    return {{0, bytes * 2 * (machines_ - 1) / machines_, ring.rounds, hop},
            {inside, bytes * 2 * (gpus - 1) / gpus, 1, 0, false}};
  }
  const auto estimate = [&](const Phase& phase) {
    return phase.delay + phase.rounds * phase.round_latency + phase.bytes / slowest_link_;
  };
  const bool may_choose = training.algorithm == Algorithm::automatic && training.collectives == Collectives::nccl &&
                          machines_ > 2 && !framework_named(training.framework).ring_only;
  return {training.algorithm == Algorithm::tree || (may_choose && estimate(tree) < estimate(ring)) ? tree : ring};
}

double CollectiveSide::run(TaskKind kind, double bytes, Moment from, Then then) {
  std::vector<Phase> all = phases(kind, bytes);
  const double sent = all[0].network ? all[0].bytes : 0;
  run_phases(std::move(all), from, std::move(then));
  return sent;
}

void CollectiveSide::run_phases(std::vector<Phase> left, Moment from, Then then) {
  if (left.empty()) return then(from);
  Phase& phase = left.back();
  const int rounds = simulation_.options.exact ? 1 : phase.rounds;  // Alike rounds run as one flow.
  const double bytes = phase.bytes * rounds / phase.rounds;
  const double delay = phase.delay + rounds * phase.round_latency;
  const std::vector<int>& routes = phase.network ? network_routes_ : bus_routes_;
  phase = {0, phase.bytes - bytes, phase.rounds - rounds, phase.round_latency, phase.network};
  if (phase.rounds == 0) left.pop_back();
  const Then part = after_all(static_cast<int>(routes.size()), [this, left = std::move(left), then = std::move(then)](
                                                                   Moment moment) { run_phases(left, moment, then); });
  platform_.wait(delay, from, cause(), [this, &routes, bytes, part](Moment moment) {
    for (const int route : routes) platform_.send(route, bytes, moment, part);
  });
}

}  // namespace scalecast

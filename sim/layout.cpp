#include "sim/layout.hpp"

#include <algorithm>
#include <cmath>

namespace scalecast {
namespace {

constexpr int most_server_classes = 4;
constexpr int most_unfolded_servers = 8;
constexpr size_t many_pieces = 16;
constexpr int few_asynchronous_workers = 3;  // So few settle into a rhythm that no average describes.
constexpr int several_asynchronous_workers = 32;
constexpr size_t few_connections = 48;  // The cost of sharing links grows with the square of their number.

bool is_dedicated(const Cluster& cluster) { return cluster.servers.location == ServerLocation::dedicated; }

/// One class for each process, or for each machine.
std::vector<ServerClass> server_sites(const Simulation& simulation, bool by_machine) {
  const Cluster& cluster = simulation.scenario.cluster;
  const int workers = cluster.worker_count();
  const int servers = cluster.servers.count;
  const double threads = std::min<double>(simulation.groups[0].costs.server_threads, cluster.servers.cpus);
  std::vector<ServerClass> sites;
  for (int server = 0; server < servers; ++server) {
    const int machine = is_dedicated(cluster) ? workers + server : server % workers;
    const int neighbours = is_dedicated(cluster) ? 1 : (servers - machine + workers - 1) / workers;
    const int cpus =
        is_dedicated(cluster) ? cluster.servers.cpus : std::max(cluster.servers.cpus, cluster.group_of(machine).cpus);
    const double cores = std::min(threads, static_cast<double>(cpus) / neighbours);
    if (by_machine && !is_dedicated(cluster) && server >= workers) {
      sites[machine].servers.push_back(server);
      sites[machine].cores += cores;
    } else {
      sites.push_back({{server}, 1, machine, cores});
    }
  }
  return sites;
}

/// Joins sites of like load, until few classes are left. Loads must be closest where they are highest, since the
/// busiest server sets the pace.
std::vector<ServerClass> fold_servers(const Simulation& simulation) {
  std::vector<double> bytes(simulation.plan.servers);
  for (const Piece& piece : simulation.plan.pieces) bytes[piece.server] += (piece.values + piece.ids).value;
  const auto load = [&](const ServerClass& site) {
    double total = 0;
    for (const int server : site.servers) total += bytes[server];
    return total;
  };
  std::vector<ServerClass> sites = server_sites(simulation, true);
  std::ranges::stable_sort(sites, std::greater(), load);
  // A few whole variables reach their servers at different times, which matters while servers are few too.
  const bool alike_in_time = simulation.scenario.training.placement == Placement::sharded ||
                             simulation.plan.pieces.size() >= many_pieces * sites.size();
  if (!alike_in_time &&
      sites.size() <= (is_dedicated(simulation.scenario.cluster) ? most_unfolded_servers : most_server_classes))
    return sites;
  const double busiest = load(sites[0]);
  for (double tolerance = 0.005;; tolerance *= 1.5) {
    std::vector<ServerClass> classes;
    double first_load = 0;
    for (const ServerClass& site : sites) {
      const double allowed = tolerance * busiest * (classes.size() == 1 ? 0.1 : 1);
      if (classes.empty() || first_load - load(site) > allowed) {
        classes.push_back(site);
        first_load = load(site);
      } else {
        classes.back().servers.insert(classes.back().servers.end(), site.servers.begin(), site.servers.end());
        ++classes.back().count;
      }
    }
    if (classes.size() <= most_server_classes) return classes;
  }
}

Layout::Mode choose_mode(const Simulation& simulation) {
  const Cluster& cluster = simulation.scenario.cluster;
  const Training& training = simulation.scenario.training;
  const int workers = cluster.worker_count();
  if (simulation.options.exact) return Layout::Mode::each_worker;
  if (simulation.plan.servers == 0) return Layout::Mode::in_step;
  const bool unlike_groups = cluster.workers.size() > 1;
  if (racks_matter(cluster) || (unlike_groups && !is_dedicated(cluster))) return Layout::Mode::each_worker;
  const bool depends_on_who_is_late = training.backup_workers > 0 || training.staleness.value_or(0) > 0;
  const size_t servers = is_dedicated(cluster) ? fold_servers(simulation).size() : cluster.servers.count;
  const bool affordable = workers * servers <= few_connections;
  if (depends_on_who_is_late && affordable) return Layout::Mode::each_worker;
  if (simulation.plan.synchronous() || training.staleness == 0 || workers == 1) return Layout::Mode::in_step;
  if (!is_dedicated(cluster) && !affordable && workers > few_asynchronous_workers) return Layout::Mode::among_others;
  // The average needs many alike workers who meet at random. Ideal ones take turns instead.
  const bool averages_well = !unlike_groups && is_dedicated(cluster) && simulation.groups[0].costs.drift > 1;
  return workers <= (averages_well ? few_asynchronous_workers : several_asynchronous_workers)
             ? Layout::Mode::each_worker
             : Layout::Mode::among_others;
}

std::vector<WorkerClass> each_worker(const Cluster& cluster) {
  std::vector<WorkerClass> classes;
  for (size_t group = 0; group < cluster.workers.size(); ++group) {
    for (int i = 0; i < cluster.workers[group].count; ++i) {
      const int machine = static_cast<int>(classes.size());
      const bool hosts = !is_dedicated(cluster) && machine < cluster.servers.count;
      classes.push_back({static_cast<int>(group), 1, machine, hosts ? machine : -1});
    }
  }
  return classes;
}

std::vector<WorkerClass> workers_in_step(const Simulation& simulation, const std::vector<ServerClass>& servers) {
  const Cluster& cluster = simulation.scenario.cluster;
  std::vector<WorkerClass> classes;
  int first = 0;
  for (int group = 0; group < static_cast<int>(cluster.workers.size()); ++group) {
    const int count = cluster.workers[group].count;
    const int ignored = simulation.scenario.training.backup_workers * count / cluster.worker_count();
    const double slowest = expected_rank(count - 1 - ignored, count);
    std::vector<WorkerClass> parts;
    int left = count;
    for (int index = 0; !is_dedicated(cluster) && index < static_cast<int>(servers.size()); ++index) {
      parts.push_back({group, servers[index].count, servers[index].machine, index});
      left -= servers[index].count;
    }
    if (left > 0) parts.push_back({group, left, first + count - left});
    // A collective waits for the slowest alone. A server's link is busy with the others first.
    WorkerClass& largest = *std::ranges::max_element(parts, {}, &WorkerClass::count);
    const Costs& costs = simulation.groups[group].costs;
    const bool speeds_differ =
        costs.jitter > 0 || costs.host_noise > 0 || simulation.scenario.training.stragglers.probability > 0;
    if (servers.empty() || largest.count == 1 || !speeds_differ) {
      largest.rank = slowest;
      largest.is_last = true;
    } else {
      const WorkerClass last{group, 1 + ignored, largest.machine + largest.count - 1, largest.host_of, slowest, true};
      largest.count = std::max(1, largest.count - last.count);
      const WorkerClass early{group, largest.count / 2, largest.machine, largest.host_of,
                              expected_rank(0, std::min(count, 3))};
      largest.count -= early.count;
      largest.machine += early.count;
      largest.rank = count > 2 ? expected_rank(count * 5 / 8, count) : expected_rank(0, count);
      parts.push_back(last);
      if (early.count > 0) parts.push_back(early);
    }
    classes.insert(classes.end(), parts.begin(), parts.end());
    first += count;
  }
  return classes;
}

}  // namespace

double expected_rank(int index, int count) { return (index + 0.625) / (count + 0.25); }

bool racks_matter(const Cluster& cluster) {
  const int machines = cluster.worker_count() + (is_dedicated(cluster) ? cluster.servers.count : 0);
  return cluster.network.oversubscription > 1 && machines > cluster.network.rack_size;
}

Layout fold_cluster(const Simulation& simulation) {
  const Cluster& cluster = simulation.scenario.cluster;
  Layout layout{choose_mode(simulation)};
  if (layout.mode == Layout::Mode::each_worker) {
    layout.workers = each_worker(cluster);
    const bool servers_fold = !simulation.options.exact && is_dedicated(cluster) && !racks_matter(cluster);
    layout.servers = servers_fold ? fold_servers(simulation) : server_sites(simulation, false);
    return layout;
  }
  if (simulation.plan.servers > 0) layout.servers = fold_servers(simulation);
  if (layout.mode == Layout::Mode::in_step) {
    layout.workers = workers_in_step(simulation, layout.servers);
    return layout;
  }
  int first = 0;
  for (const WorkerGroup& group : cluster.workers) {
    layout.workers.push_back({static_cast<int>(layout.workers.size()), 1, first});
    first += group.count;
  }
  return layout;
}

}  // namespace scalecast

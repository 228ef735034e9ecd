#include "advise/scaling.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/progress.hpp"

namespace scalecast {
namespace {

/// `own` among powers of two, from 1 to at least `least_top` and twice `own`, thinned to about `most`.
std::vector<int> counts_around(int own, int least_top, size_t most) {
  std::vector<int> powers = {1};
  while (powers.back() < std::max(least_top, 2 * own)) powers.push_back(2 * powers.back());
  std::set<int> counts = {1, own};
  counts.insert(powers.end() - static_cast<long>(std::min(most, powers.size())), powers.end());
  return {counts.begin(), counts.end()};
}

bool has_server_on_each_worker(const Cluster& cluster) {
  return cluster.servers.location != ServerLocation::dedicated && cluster.servers.count == cluster.worker_count();
}

Scenario with_workers(Scenario scenario, int count) {
  Cluster& cluster = scenario.cluster;
  const bool servers_follow = has_server_on_each_worker(cluster);
  cluster.workers[0].count = count;
  if (servers_follow) cluster.servers.count = cluster.worker_count();
  if (scenario.training.strategy == Strategy::single) scenario.training.strategy = Strategy::allreduce;
  scenario.training.backup_workers = std::min(scenario.training.backup_workers, cluster.worker_count() - 1);
  return scenario;
}

std::vector<ObservedPoint> observed_like(const Predictor& predictor, const Scenario& scenario) {
  std::vector<ObservedPoint> points;
  for (const Observation& seen : predictor.observations()) {
    const Cluster& cluster = seen.scenario.cluster;
    Scenario alike = with_workers(scenario, cluster.workers[0].count);
    if (seen.scenario.training.strategy == Strategy::single) {  // The baseline that every curve starts from.
      alike.training.strategy = Strategy::single;
      alike.cluster.servers.count = 0;
    }
    if (ScenarioIdentity(alike) != ScenarioIdentity(seen.scenario)) continue;
    points.push_back({cluster.worker_count(), seen.samples_per_second,
                      cluster.servers.count == 0 && scenario.cluster.servers.count > 0});
  }
  return points;
}

constexpr double paying_gain = 1.4;  // Doubling the workers for less raises the cost by over 40%.
constexpr int most_workers_tried = 1024, most_colocated_tried = 64;

using ScalingLimit = std::pair<std::optional<int>, std::string>;

ScalingLimit stops_paying(int workers, double gain) {
  return {workers, fmt::format("Past {} of this kind, more stop paying: twice as many would be {} times as fast.",
                               counted(workers, "worker"), show_number(gain))};
}

ScalingLimit keeps_paying(int workers) {
  return {{},
          fmt::format("Up to {} workers of this kind, each doubling gives at least {} times the speed.", workers,
                      paying_gain)};
}

ScalingLimit limit_at_its_global_batch(const Predictor& predictor, Scenario scenario) {
  Training& training = scenario.training;
  int& workers = scenario.cluster.workers[0].count;
  for (double speed = predictor.samples_per_second(scenario); workers < most_workers_tried;) {
    const bool has_spare_steps =
        training.accumulation % 2 == 0 && training.accumulation >= 2 * training.parallel.pipeline;
    if (!has_spare_steps && training.batch_size % 2 != 0) {
      return {workers, fmt::format("{} of this kind could share the global batch of {} in this layout, but not {}.",
                                   counted(workers, "worker"), scenario.global_batch(), 2 * workers)};
    }
    if (has_spare_steps) training.accumulation /= 2;
    if (!has_spare_steps) training.batch_size /= 2;
    workers *= 2;
    const double doubled = predictor.samples_per_second(scenario);
    if (doubled < speed * paying_gain) return stops_paying(workers / 2, doubled / speed);
    speed = doubled;
  }
  return keeps_paying(workers);
}

ScalingLimit limit_with_a_growing_batch(const Predictor& predictor, const Scenario& scenario) {
  const int unit = machines_for_whole_replicas(scenario);
  const int left_over = scenario.cluster.workers[0].count % unit;  // They make whole replicas with the other groups.
  const auto speed_with = [&](int workers) {
    return predictor.samples_per_second(with_workers(scenario, workers + left_over));
  };
  int workers = scenario.training.backup_workers + unit;
  while (workers < scenario.cluster.workers[0].count &&
         !predictor.memory(with_workers(scenario, workers + left_over)).fits())
    workers *= 2;
  double speed = speed_with(workers);
  const int most = scenario.cluster.servers.count > 0 && !scenario.cluster.servers.dedicated() ? most_colocated_tried
                                                                                               : most_workers_tried;
  // The step from one machine to two pays for the network once, so it does not end the search by itself.
  for (; workers < most; workers *= 2) {
    const double doubled = speed_with(2 * workers);
    if (doubled < speed * paying_gain && (workers > 1 || speed_with(8) < speed * 4))
      return stops_paying(workers, doubled / speed);
    speed = doubled;
  }
  return keeps_paying(workers);
}

}  // namespace

ScalingLimit scaling_limit(const Predictor& predictor, Scenario scenario, bool holds_batch) {
  const Instance* machine = predictor.file().catalog().find_instance(scenario.cluster.workers[0].instance);
  if (machine != nullptr && !machine->joins)
    return {1, "This machine is rented one at a time, so the job cannot grow beyond it."};
  if (scenario.training.strategy == Strategy::single) scenario.training.strategy = Strategy::allreduce;
  const bool can_hold = scenario.cluster.workers.size() == 1 && scenario.training.strategy != Strategy::ps_async;
  return holds_batch && can_hold ? limit_at_its_global_batch(predictor, std::move(scenario))
                                 : limit_with_a_growing_batch(predictor, scenario);
}

Scaling scaling_around(const Predictor& predictor, const Scenario& scenario) {
  const Cluster& cluster = scenario.cluster;
  Scaling scaling{.strategy = with_workers(scenario, 1).training.strategy,
                  .observed = observed_like(predictor, scenario)};
  // A cluster grows by whole replicas.
  const int unit = machines_for_whole_replicas(scenario);
  std::vector<int> counts = counts_around(cluster.workers[0].count / unit, 16, 6);
  for (int& count : counts) count = count * unit + cluster.workers[0].count % unit;
  if (cluster.servers.count > 0) scaling.server_counts = counts_around(cluster.servers.count, 8, 4);
  scaling.grid.resize(scaling.server_counts.size());
  Progress progress("simulating other cluster sizes");
  for (const int count : counts) {
    progress.update(static_cast<double>(scaling.curve.size()), static_cast<double>(counts.size()));
    Scenario resized = with_workers(scenario, count);
    const CompiledScenario compiled = predictor.compile(resized);
    const Prediction point = predictor.assess(compiled, predictor.simulate(compiled));
    scaling.curve.push_back({resized.cluster.worker_count(), point.samples_per_second, point.low, point.high,
                             point.one_device_samples_per_second * resized.cluster.device_count()});
    for (size_t row = 0; row < scaling.grid.size(); ++row) {
      resized.cluster.servers.count = scaling.server_counts[row];
      const bool known = resized.cluster.servers.count == point.scenario.cluster.servers.count;
      scaling.grid[row].push_back(known ? point.samples_per_second : predictor.samples_per_second(resized));
    }
  }
  return scaling;
}

}  // namespace scalecast

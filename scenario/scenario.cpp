#include "scenario/scenario.hpp"

namespace scalecast {

int Cluster::worker_count() const {
  int total = 0;
  for (const WorkerGroup& group : workers) total += group.count;
  return total;
}

int Cluster::device_count() const {
  int total = 0;
  for (const WorkerGroup& group : workers) total += group.count * group.devices();
  return total;
}

const WorkerGroup& Cluster::group_of(int worker) const {
  for (const WorkerGroup& group : workers) {
    if (worker < group.count) return group;
    worker -= group.count;
  }
  return workers.back();
}

std::optional<double> Cluster::usd_per_hour() const {
  double total = 0;
  for (const WorkerGroup& group : workers) {
    if (!group.price) return {};
    total += group.count * *group.price;
  }
  if (servers.count == 0 || servers.location != ServerLocation::dedicated) return total;
  return servers.price ? std::optional(total + servers.count * *servers.price) : std::nullopt;
}

Count Scenario::global_batch() const {
  const Count one_worker = cluster.workers[0].devices();
  const Count devices = training.strategy == Strategy::ps_async ? one_worker
                        : training.strategy == Strategy::ps_sync
                            ? cluster.device_count() - training.backup_workers * one_worker
                            : cluster.device_count();
  return element_count({devices, training.batch_size, training.accumulation});
}

}  // namespace scalecast

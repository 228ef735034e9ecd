#include "advise/prediction.hpp"

#include <fmt/core.h>

#include "scenario/parallelism.hpp"

namespace scalecast {
namespace {

std::string describe_workers(const WorkerGroup& group) {
  const std::string devices = group.gpus == 0 ? counted(group.cpus, "core")
                              : group.gpu     ? fmt::format("{} {}", group.gpus, group.gpu->name)
                                              : counted(group.gpus, "GPU");
  const std::string machines =
      group.instance.empty() ? counted(group.count, "worker") : fmt::format("{} x {}", group.count, group.instance);
  const std::string processes = group.processes > 1 ? fmt::format(" and {} processes", group.processes) : "";
  return fmt::format("{}{} ({}{}{})", machines, group.spot ? " spot" : "", devices, processes,
                     group.count > 1 ? " each" : "");
}

}  // namespace

std::string describe(const MemoryLoad& overflow) {
  return fmt::format("{} needs {} and has {}", overflow.name, show(overflow.needed()), show(*overflow.capacity));
}

std::string describe(const Scenario& scenario) {
  const Servers& servers = scenario.cluster.servers;
  Names parts;
  for (const WorkerGroup& group : scenario.cluster.workers) parts.push_back(describe_workers(group));
  const bool dedicated = servers.location == ServerLocation::dedicated;
  if (servers.count > 0) {
    parts.push_back(counted(servers.count, !dedicated                 ? "colocated server"
                                           : servers.instance.empty() ? "server"
                                                                      : servers.instance + " server"));
  }
  if (scenario.cluster.worker_count() > 1 || (servers.count > 0 && dedicated))
    parts.push_back(show(scenario.cluster.workers[0].bandwidth));
  if (scenario.cluster.device_count() > 1 || servers.count > 0) parts.push_back(name_of(scenario.training.strategy));
  const Training& training = scenario.training;
  if (training.zero > 0) parts.push_back(fmt::format("ZeRO {}", training.zero));
  if (training.parallel.splits_model()) parts.push_back(describe(training.parallel));
  if (training.lora) parts.emplace_back(training.lora->base == Lora::Base::nf4 ? "QLoRA" : "LoRA");
  return join(parts, ", ");
}

}  // namespace scalecast

// A CustomJobSpec. The machines and GPUs that it takes are from Vertex AI's "Configure compute resources" table.

#include <fmt/core.h>

#include <algorithm>

#include "core/yaml.hpp"
#include "reports/exports/sheet.hpp"

namespace scalecast::exports {
namespace {

/// The smallest N1 with so many cores, or the largest that so many of these GPUs allow.
std::string n1_machine(int cpus, int most_cpus) {
  for (const int cores : {4, 8, 16, 32, 64}) {
    if (cores >= cpus || 2 * cores > most_cpus) return fmt::format("n1-standard-{}", cores);
  }
  return "n1-standard-96";
}

std::string google_machine(const Machines& machines, const std::optional<Gpu>& gpu, int gpus, const Catalog& catalog) {
  constexpr int any_cpus = 128;
  if (machines.cloud == "gcp" && !machines.instance.empty()) return machine_type(machines);
  if (gpus == 0 || !gpu) return n1_machine(machines.cpus, any_cpus);
  const std::string chip = cloud_gpu_name(*gpu);
  Names counts;
  for (const Instance& instance : catalog.instances()) {
    if (instance.cloud != "gcp" || instance.gpus == 0 || cloud_gpu_name(catalog.gpu(instance.gpu)) != chip) continue;
    if (instance.gpus == gpus) return split(instance.name, '+')[0];
    if (std::ranges::count(counts, std::to_string(instance.gpus)) == 0) counts.push_back(std::to_string(instance.gpus));
  }
  // These are attached to a plain host, up to so many.
  const std::map<std::string, int> attached = {{"K80", 8}, {"P4", 4}, {"P100", 4}, {"T4", 4}, {"V100", 8}};
  const auto most = attached.find(chip);
  if (most != attached.end() && gpus <= most->second && (gpus & (gpus - 1)) == 0)
    return n1_machine(machines.cpus, 16 * gpus);
  const std::string has = most != attached.end() ? fmt::format("takes 1, 2 or up to {} {}s", most->second, chip)
                          : counts.empty()       ? "has no " + chip
                                                 : fmt::format("has machines of {} {}s", join(counts, ", "), chip);
  throw InputError(fmt::format("Vertex AI {}, and this job needs {} in a machine; search with --set goal.cloud=gcp", has, gpus));
}

Node pool_of(const Machines& machines, int count, const std::optional<Gpu>& gpu, int gpus, const Catalog& catalog) {
  const std::string type = google_machine(machines, gpu, gpus, catalog);
  Node pool = Node::map();
  pool.set("machineSpec.machineType", text(type));
  if (gpus > 0) {
    const std::string name = !gpu                           ? "YOUR_GPU"
                             : type.starts_with("a3-megagpu") ? "NVIDIA_H100_MEGA_80GB"
                                                              : google_gpu_name(*gpu, '_');
    pool.set("machineSpec.acceleratorType", text(name));
    pool.set("machineSpec.acceleratorCount", number(gpus));
  }
  pool.set("replicaCount", number(count));
  pool.set("containerSpec.imageUri", text("YOUR_IMAGE"));
  return pool;
}

}  // namespace

Export vertex(Sheet& s) {
  const WorkerGroup& workers = s.workers();
  if (s.servers.count > 0 && !s.servers.dedicated())
    throw InputError("a Vertex AI job has no colocated servers; export another format");
  // A pool's role is its position: the primary, the other workers, the servers.
  Node pools = list_of({pool_of(workers, 1, workers.gpu, workers.gpus, s.catalog)});
  if (workers.count > 1) pools.append(pool_of(workers, workers.count - 1, workers.gpu, workers.gpus, s.catalog));
  if (workers.count == 1 && s.servers.dedicated()) pools.append(Node::map());
  if (s.servers.dedicated()) pools.append(pool_of(s.servers, s.servers.count, {}, 0, s.catalog));
  Node job = Node::map();
  job.set("workerPoolSpecs", pools);
  if (workers.spot) job.set("scheduling.strategy", text("SPOT"));
  if (workers.cloud != "gcp")
    s.note("These are the nearest Google Cloud machines; their links and prices are not those predicted.");
  if (s.uses_rdma()) s.note("The prediction relies on GPUDirect. Your image must have Google's NCCL plugin for this machine.");
  s.leave_training_to_the_command();
  return {s.header(s.training.framework) + to_yaml(job), s.notes(s.training.framework)};
}

}  // namespace scalecast::exports

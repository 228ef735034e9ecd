#include "reports/cluster_export.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "advise/prediction.hpp"
#include "core/yaml.hpp"
#include "reports/prediction_json.hpp"

namespace scalecast {
namespace {

struct Subject {
  const Scenario& scenario;
  const Catalog& catalog;
  const Servers& servers = scenario.cluster.servers;
  bool dedicated = servers.count > 0 && servers.location == ServerLocation::dedicated;

  const WorkerGroup& workers() const {
    if (scenario.cluster.workers.size() > 1)
      throw InputError("this format has one kind of worker, and the cluster has several");
    return scenario.cluster.workers[0];
  }
  std::string header(const std::string& remark = "") const {
    return "# " + printable(describe(scenario)) + "\n# Replace what begins with YOUR_.\n" +
           (remark.empty() ? "" : "# " + remark + "\n");
  }
};

Node text(const std::string& value) { return Node::scalar(value, {}, true); }
Node number(int value) { return Node::number(value); }

Node list_of(std::initializer_list<Node> items) {
  Node list = Node::list();
  for (const Node& item : items) list.append(item);
  return list;
}

/// "A100-80GB" and "V100": the chip, and its memory where that is not the usual one.
std::string cloud_gpu_name(const Gpu& gpu) {
  const std::string chip = split(gpu.name, '-')[0];
  return chip + (chip == "A100" && gpu.name.ends_with("80GB")   ? "-80GB"
                 : chip == "V100" && gpu.name.ends_with("32GB") ? "-32GB"
                                                                : "");
}

std::string google_gpu_name(const Gpu& gpu, char separator) {
  const std::string chip = cloud_gpu_name(gpu);
  const bool tesla = std::ranges::count(Names{"K80", "P4", "P100", "V100", "T4", "A100"}, chip) > 0;
  std::string name = (tesla ? "NVIDIA-TESLA-" : "NVIDIA-") + chip +
                     (chip == "H100"   ? "-80GB"
                      : chip == "H200" ? "-141GB"
                                       : "");
  std::ranges::replace(name, '-', separator);
  return name;
}

/// Without the GPUs that a name such as n1-standard-8+1xT4 attaches.
std::string machine_type(const Machines& machines) { return split(machines.instance, '+')[0]; }

bool is_public_cloud(const Machines& machines) {
  return machines.cloud == "aws" || machines.cloud == "gcp" || machines.cloud == "azure";
}

std::string skypilot(const Subject& s) {
  const WorkerGroup& workers = s.workers();
  Node task = Node::map();
  task.set("name", text("training"));
  task.set("num_nodes", number(workers.count + (s.dedicated ? s.servers.count : 0)));
  if (is_public_cloud(workers)) {
    task.set("resources.infra", text(workers.cloud));
    task.set("resources.instance_type", text(machine_type(workers)));
  } else {
    task.set("resources.cpus", text(fmt::format("{}+", workers.cpus)));
  }
  if (workers.gpus > 0)
    task.set("resources.accelerators",
             text(fmt::format("{}:{}", workers.gpu ? cloud_gpu_name(*workers.gpu) : "YOUR_GPU", workers.gpus)));
  if (workers.spot) task.set("resources.use_spot", Node::scalar("true"));
  if (s.servers.count > 0)
    task.set(s.dedicated ? "envs.DEDICATED_SERVERS" : "envs.COLOCATED_SERVERS", text(std::to_string(s.servers.count)));
  task.set("run", text("YOUR_COMMAND"));
  return s.header(s.dedicated ? "A task's nodes are all alike, so the last ones serve and cost what a worker does."
                              : "") +
         to_yaml(task);
}

Node vertex_pool(const Machines& machines, int count, const std::optional<Gpu>& gpu, int gpus, const Catalog& catalog) {
  std::string type = machines.cloud == "gcp" ? machine_type(machines) : "";
  for (const Instance& instance : catalog.instances()) {
    if (type.empty() && gpu && instance.cloud == "gcp" && instance.gpus == gpus && instance.gpu == gpu->name)
      type = split(instance.name, '+')[0];
  }
  for (const int cores : {4, 8, 16, 32, 64, 96}) {
    if (type.empty() && (cores >= machines.cpus || cores == 96)) type = fmt::format("n1-standard-{}", cores);
  }
  Node pool = Node::map();
  pool.set("machineSpec.machineType", text(type));
  if (gpus > 0) {
    pool.set("machineSpec.acceleratorType", text(gpu ? google_gpu_name(*gpu, '_') : "YOUR_GPU"));
    pool.set("machineSpec.acceleratorCount", number(gpus));
  }
  pool.set("replicaCount", number(count));
  pool.set("containerSpec.imageUri", text("YOUR_IMAGE"));
  return pool;
}

std::string vertex(const Subject& s) {
  const WorkerGroup& workers = s.workers();
  if (s.servers.count > 0 && !s.dedicated)
    throw InputError("a Vertex AI job has no colocated servers; export another format");
  // A pool's role is its position: the primary, the other workers, the servers.
  Node pools = list_of({vertex_pool(workers, 1, workers.gpu, workers.gpus, s.catalog)});
  if (workers.count > 1) pools.append(vertex_pool(workers, workers.count - 1, workers.gpu, workers.gpus, s.catalog));
  if (workers.count == 1 && s.dedicated) pools.append(Node::map());
  if (s.dedicated) pools.append(vertex_pool(s.servers, s.servers.count, {}, 0, s.catalog));
  Node job = Node::map();
  job.set("workerPoolSpecs", pools);
  if (workers.spot) job.set("scheduling.strategy", text("SPOT"));
  return s.header(
             workers.cloud == "gcp"
                 ? ""
                 : "These are the nearest Google Cloud machines; their links and prices are not those predicted.") +
         to_yaml(job);
}

Node replicas(const Machines& machines, int count, const std::optional<Gpu>& gpu, int gpus,
              const std::string& container_name) {
  Node container = Node::map();
  container.set("name", text(container_name));
  container.set("image", text("YOUR_IMAGE"));
  Node limits = Node::map();
  limits.put("cpu", text(std::to_string(machines.cpus)));
  if (gpus > 0) limits.put("nvidia.com/gpu", text(std::to_string(gpus)));
  container.set("resources.limits", limits);
  container.set("resources.requests.cpu",
                text(fmt::format("{}m", machines.cpus * 800)));  // A node keeps some cores for itself.
  Node selector = Node::map();
  if (is_public_cloud(machines)) selector.put("node.kubernetes.io/instance-type", text(machine_type(machines)));
  if (gpu && machines.cloud != "aws" && machines.cloud != "azure")
    selector.put(machines.cloud == "gcp" ? "cloud.google.com/gke-accelerator" : "nvidia.com/gpu.product",
                 text(machines.cloud == "gcp" ? lower(google_gpu_name(*gpu, '-')) : gpu->name));
  Node spec = Node::map();
  spec.set("replicas", number(count));
  spec.set("restartPolicy", text("OnFailure"));
  if (!selector.entries().empty()) spec.set("template.spec.nodeSelector", selector);
  spec.set("template.spec.containers", list_of({container}));
  return spec;
}

std::string kubeflow(const Subject& s) {
  const WorkerGroup& workers = s.workers();
  if (s.servers.count > 0 && !s.dedicated)
    throw InputError("a Kubeflow job has no colocated servers; export another format");
  const bool tensorflow = s.dedicated || s.scenario.training.framework == "tensorflow";
  const std::string roles = tensorflow ? "spec.tfReplicaSpecs." : "spec.pytorchReplicaSpecs.";
  const std::string container = tensorflow ? "tensorflow" : "pytorch";
  Node job = Node::map();
  job.set("apiVersion", text("kubeflow.org/v1"));
  job.set("kind", text(tensorflow ? "TFJob" : "PyTorchJob"));
  job.set("metadata.name", text("training"));
  job.set("spec.runPolicy.cleanPodPolicy", text("Running"));  // Or servers would be paid for after the workers end.
  if (!tensorflow) job.set(roles + "Master", replicas(workers, 1, workers.gpu, workers.gpus, container));
  const int others = workers.count - (tensorflow ? 0 : 1);
  if (others > 0) job.set(roles + "Worker", replicas(workers, others, workers.gpu, workers.gpus, container));
  if (s.dedicated) job.set(roles + "PS", replicas(s.servers, s.servers.count, {}, 0, container));
  return s.header(workers.gpu && !is_public_cloud(workers)
                      ? "Change the accelerator label to the one that your nodes carry."
                      : "") +
         to_yaml(job);
}

std::string tf_config(const Subject& s) {
  constexpr int port = 2222;
  const int workers = s.scenario.cluster.worker_count();
  Json cluster;
  if (s.scenario.training.steps_per_execution > 0) cluster["chief"] = {fmt::format("chief:{}", port)};
  for (int i = 0; i < workers; ++i) cluster["worker"].push_back(fmt::format("worker{}:{}", i, port));
  for (int i = 0; i < s.servers.count; ++i) {
    cluster["ps"].push_back(s.dedicated ? fmt::format("ps{}:{}", i, port)
                                        : fmt::format("worker{}:{}", i % workers, port + 1 + i / workers));
  }
  return json_text({{"cluster", cluster}, {"task", {{"type", "worker"}, {"index", 0}}}});
}

}  // namespace

Names export_formats() { return {"skypilot", "vertex", "kubeflow", "tf_config"}; }

std::string export_cluster(const Scenario& scenario, const Catalog& catalog, const std::string& format) {
  constexpr std::string (*writers[])(const Subject&) = {skypilot, vertex, kubeflow, tf_config};
  return writers[index_of_name(format, export_formats(), "format")]({scenario, catalog});
}

}  // namespace scalecast

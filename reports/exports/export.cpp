#include "advise/settings.hpp"
#include "reports/exports/sheet.hpp"

namespace scalecast {
namespace {

Settings replicas_only() {
  Settings off;
  for (const std::string kind : {"tensor", "pipeline", "context", "expert"})
    off.push_back(setting_of("training.parallel." + kind, 1));
  return off;
}

}  // namespace

Names export_formats() {
  return {"skypilot", "vertex", "kubeflow", "tf_config", "slurm", "accelerate", "deepspeed", "megatron", "torchtitan"};
}

Export export_job(const ExportedJob& job, const std::string& format) {
  using namespace exports;
  constexpr Export (*writers[])(Sheet&) = {skypilot,   vertex,    kubeflow, tf_config, slurm,
                                           accelerate, deepspeed, megatron, torchtitan};
  Sheet sheet(job);
  return writers[index_of_name(format, export_formats(), "format")](sheet);
}

Settings limits_of_format(const Scenario& scenario, const std::string& format) {
  const Training& training = scenario.training;
  const std::string name = export_formats()[index_of_name(format, export_formats(), "format")];
  const bool split = training.parallel.splits_model();
  if (name == "accelerate" && split) return replicas_only();
  // DeepSpeed shards over all GPUs or none. It splits layers only beside Megatron, which the framework's name implies.
  if (name == "deepspeed" && training.framework != "deepspeed" && (split || training.shard_group > 0))
    return replicas_only() + Settings{setting_of("training.shard_group", scenario.cluster.device_count())};
  if (name == "megatron" && !training.lora && (training.fused_loss || training.sharding_stage() > 1))
    return {setting_of("training.framework", "megatron")};
  return {};
}

}  // namespace scalecast

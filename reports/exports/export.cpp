#include "advise/settings.hpp"
#include "reports/exports/sheet.hpp"

namespace scalecast {
namespace {

/// The settings that switch these kinds of parallelism off, if the job uses any of them.
Settings without(const Parallelism& parallel, const Names& kinds) {
  const std::map<std::string, int> degrees = {{"tensor", parallel.tensor},
                                              {"pipeline", parallel.pipeline},
                                              {"context", parallel.context},
                                              {"expert", parallel.expert}};
  Settings off;
  for (const std::string& kind : kinds) off.push_back(setting_of("training.parallel." + kind, 1));
  return std::ranges::any_of(kinds, [&](const std::string& kind) { return degrees.at(kind) > 1; }) ? off : Settings();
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
  if (name == "accelerate" || (name == "deepspeed" && training.framework != "deepspeed"))
    return without(training.parallel, {"tensor", "pipeline", "context", "expert"});
  if (name == "megatron" && !training.lora && (training.fused_loss || training.sharding_stage() > 1))
    return {setting_of("training.framework", "megatron")};
  return {};
}

}  // namespace scalecast

#include "scenario/measured_script.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "scenario/profiled_kernels.hpp"

namespace scalecast {
namespace {

bool has_gpus(const WorkerGroup& group) { return group.gpus > 0; }

bool is_measured_device(const ComputeProfile& compute, const WorkerGroup& group) {
  if (compute.device == "cpu" || !group.gpu) return compute.device == "cpu" ? !group.gpu : has_gpus(group);
  const std::optional<Gpu> measured = profiled_gpu(compute, group.gpu);
  return measured && measured->name == group.gpu->name;
}

}  // namespace

bool is_measured_model(const Profile& profile, const Graph& model) {
  // The reader of a measured model ends it with one operator of its own.
  return profile.script && model.name() == printable(profile.model) &&
         model.operators().size() == profile.script->forward.size() + 1 &&
         model.variables().size() == profile.script->sparse_gradients.size() &&
         model.all_parameters() == profile.script->parameters;
}

void set_as_measured(Training& training, const Profile& profile) {
  const ComputeProfile& compute = *profile.compute;
  const ScriptProfile& script = *profile.script;
  training.batch_size = compute.batch;
  training.precision = compute.precision;
  training.master_weights = script.master_weights || element_bytes(compute.precision) > 2;
  training.tf32 = compute.tf32;
  training.optimizer = compute.optimizer;
  training.fused_kernels = script.compiled;
  training.recompute = script.recomputes ? Recompute::full : Recompute::none;
  training.sharded_embeddings = false;
  training.threads = 0;
}

std::shared_ptr<const Graph> as_trained(const std::shared_ptr<const Graph>& model, const ScriptProfile& script) {
  const auto is_sparse = [](const Variable& variable) { return variable.sparse_lookups > 0; };
  if (std::ranges::equal(model->variables(), script.sparse_gradients, {}, is_sparse)) return model;
  std::vector<Operator> operators = model->operators();
  for (Operator& current : operators) {
    auto* embedding = std::get_if<op::Embedding>(&current.operation);
    if (embedding != nullptr && !current.variables.empty())
      embedding->sparse = script.sparse_gradients[current.variables[0]];
  }
  return std::make_shared<Graph>(model->name(), std::move(operators), model->variables());
}

void check_script_carries(const Profile& profile, const Scenario& scenario) {
  if (!is_measured_model(profile, *scenario.rank_model)) return;
  const ComputeProfile& compute = *profile.compute;
  const ScriptProfile& script = *profile.script;
  const bool same_device = std::ranges::all_of(
      scenario.cluster.workers, [&](const WorkerGroup& group) { return is_measured_device(compute, group); });
  if (script.scores_pairs && scenario.training.batch_size > compute.batch) {
    throw InputError(fmt::format(
        "training.batch_size: the script scores its samples against each other, which grows with the square of the "
        "batch and is not modelled. It was measured at {}; for {}, measure it with that batch",
        compute.batch, scenario.training.batch_size));
  }
  const bool exchanges_more = scenario.cluster.device_count() > script.processes || scenario.cluster.servers.count > 0;
  if (script.computes_in_fp64 && (!same_device || exchanges_more)) {
    throw InputError(fmt::format(
        "cluster.workers: the script computes in fp64, which is not modelled. Its times hold only for what was "
        "measured, on {}; measure it on the machines that you mean",
        printable(compute.name)));
  }
  if (script.unseen_share > 0.5 && !same_device) {
    throw InputError(fmt::format(
        "cluster.workers: most of the model runs in code that the trace cannot see into, such as TorchScript, so its "
        "times hold only on {}. Measure it on the device that you mean, or as plain Python",
        printable(compute.name)));
  }
}

Scenario with_script_defaults(const Graph& model, const Node& document,
                              const std::function<Scenario(const Node&)>& resolve) {
  const std::optional<ScriptDefaults>& defaults = model.script_defaults();
  if (!defaults) return resolve(document);
  Node filled = document;
  std::vector<Assumption> assumed;
  const auto fill = [&](const std::string& key, const std::string& value, const char* reason, Origin origin) {
    filled.set(key, Node::scalar(value, document["training"].position()));
    assumed.push_back({key, value + reason, origin});
  };
  if (document.at("training.batch_size").is_null()) {
    fill("training.batch_size", std::to_string(defaults->batch_size),
         ", as the script had without a GPU; `choose` finds the best", Origin::assumed);
  }
  Scenario scenario = resolve(filled);
  if (defaults->cuda_autocast && document.at("training.precision").is_null() &&
      std::ranges::any_of(scenario.cluster.workers, has_gpus)) {
    fill("training.precision", name_of(*defaults->cuda_autocast), ", which the script asks of CUDA's autocast",
         Origin::measured);
    scenario = resolve(filled);
  }
  std::ranges::move(assumed, std::back_inserter(scenario.assumptions));
  return scenario;
}

}  // namespace scalecast

#include "scenario/parallelism.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "model/stages.hpp"

namespace scalecast {
namespace {

void check_tensor_groups(Scenario& scenario, const Node& degree) {
  const int ranks = scenario.training.parallel.tensor;
  const std::optional<Transformer>& shape = scenario.model->transformer();
  if (!shape) {
    degree.fail("tensor parallelism splits a transformer's heads, and " + quote(scenario.model->name()) +
                " is not known as one; describe it under model.transformer");
  }
  if (ranks > shape->heads)
    degree.fail(fmt::format("{} cannot be split over {} GPUs", counted(shape->heads, "head"), ranks));
  Names uneven;
  for (const auto& [count, what] : {std::pair{shape->heads, "heads"},
                                    {shape->key_heads == shape->heads ? 0 : shape->key_heads, "key heads"},
                                    {shape->feed_forward, "columns"},
                                    {shape->vocabulary, "tokens"}}) {
    if (count % ranks != 0) uneven.push_back(fmt::format("{} of {} {}", count / ranks + 1, count, what));
  }
  if (!uneven.empty())
    scenario.assumptions.push_back({"training.parallel.tensor", "rounded up to " + join(uneven, ", ") + " on a GPU"});
}

void check_stages(Scenario& scenario, const Node& degree) {
  const int stages = scenario.training.parallel.pipeline;
  const Graph& model = *scenario.model;
  const int most = most_stages(model);
  if (stages > most)
    degree.fail(
        fmt::format("{} can be cut into at most {}, not {}", quote(model.name()), counted(most, "stage"), stages));
  if (!has_blocks(model)) {
    scenario.assumptions.push_back({"training.parallel.pipeline", "stages of about equal arithmetic"});
  } else if (most % stages != 0) {
    scenario.assumptions.push_back(
        {"training.parallel.pipeline", fmt::format("{} layers in the first {}, {} in the rest", most / stages + 1,
                                                   counted(most % stages, "stage"), most / stages)});
  }
}

}  // namespace

void read_parallelism(Scenario& scenario, const Node& block) {
  const auto degree = [&](const char* key) {
    return block[key].is_null() ? 1 : static_cast<int>(block[key].as_count());
  };
  const Parallelism& parallel = scenario.training.parallel = {degree("tensor"), degree("pipeline")};
  if (parallel.devices() == 1) return;
  const Strategy strategy = scenario.training.strategy;
  const int devices = scenario.cluster.device_count();
  if (scenario.training.sharded_embeddings)
    block.fail("sharded embeddings need every device to hold the rest of the model whole; remove one or the other");
  if (uses_servers(strategy) || strategy == Strategy::data_parallel)
    block.fail("tensor and pipeline parallelism need the strategy allreduce or fsdp, not " + name_of(strategy));
  if (devices % parallel.devices() != 0) {
    block.fail(fmt::format(
        "a replica takes tensor {} x pipeline {} = {} devices, and the job has {}{}; it needs a multiple of {}",
        parallel.tensor, parallel.pipeline, parallel.devices(), devices,
        strategy == Strategy::single ? " under the strategy single" : "", parallel.devices()));
  }
  if (parallel.tensor > 1) check_tensor_groups(scenario, block["tensor"]);
  if (parallel.pipeline > 1) check_stages(scenario, block["pipeline"]);
}

}  // namespace scalecast

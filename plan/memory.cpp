#include "plan/memory.hpp"

#include <algorithm>

#include "model/primitives.hpp"

namespace scalecast {
namespace {

constexpr Bytes library_workspace = mib(800);  // The CUDA context with cuDNN's and cuBLAS's buffers.

/// The values that backward needs of one sample.
double kept_values(const Operator& current, Precision precision) {
  const auto output = static_cast<double>(element_count(current.output));
  const auto real = [](Count count) { return static_cast<double>(count); };
  return std::visit(
      Overloaded{[&](const op::Activation& o) { return o.function == op::Function::relu ? 0 : output; },
                 [&](const op::Lstm&) { return 6 * output; },  // Gates, cell and output.
                 [&](const op::Attention& o) {
                   return output + (is_fused(o, precision) ? 0 : 3 * real(o.heads) * real(o.steps) * real(o.steps));
                 },
                 [&](const op::CrossEntropy& o) { return 2 * real(o.rows) * real(o.classes); },
                 [](const op::Add&) { return 0.0; },  // In place, as ReLU is.
                 [](const op::Slice&) { return 0.0; }, [](const op::Reshape&) { return 0.0; },
                 [&](const auto&) { return output; }},
      current.operation);
}

}  // namespace

DeviceMemory device_memory(const Scenario& scenario) {
  const Graph& model = *scenario.model;
  const Training& training = scenario.training;
  const bool remote = uses_servers(training.strategy);
  const double shards = training.strategy == Strategy::fsdp ? scenario.cluster.device_count() : 1;
  const auto batch = static_cast<double>(training.batch_size);
  DeviceMemory memory;
  Bytes largest;
  for (const Variable& variable : model.variables()) {
    const Bytes whole(4 * static_cast<double>(variable.elements()));
    const double rows_used =
        static_cast<double>(variable.sparse_lookups) * batch / static_cast<double>(std::max<Count>(1, variable.rows()));
    const Bytes used = variable.sparse_lookups > 0 ? whole * rows_used : whole;
    memory.weights += (remote ? used : whole) / shards;
    largest = std::max(largest, used);
    if (!variable.trainable) continue;
    memory.gradients += used / shards;
    if (!remote) memory.optimizer += whole * state_slots(training.optimizer) / shards;
  }
  if (element_bytes(training.precision) == 2 && shards == 1) memory.weights *= 1.5;  // The half-precision copy.
  for (const Operator& current : model.operators()) {
    memory.activations += Bytes(kept_values(current, training.precision) * batch * element_bytes(training.precision));
  }
  if (scenario.cluster.workers[0].gpus > 0) memory.workspace = library_workspace;
  if (shards > 1) memory.workspace += largest * 2;  // One layer's weights and gradient, gathered.
  for (const WorkerGroup& group : scenario.cluster.workers) {
    if (group.gpu) memory.capacity = std::min(group.gpu->memory, memory.capacity.value_or(group.gpu->memory));
  }
  return memory;
}

}  // namespace scalecast

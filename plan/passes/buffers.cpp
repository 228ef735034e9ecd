#include <algorithm>
#include <map>

#include "model/primitives.hpp"
#include "plan/passes/passes.hpp"
#include "plan/passes/rewriter.hpp"

namespace scalecast {
namespace {

constexpr Bytes fp32_size(sizeof(float));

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

/// For each operator, what those before it keep of one micro-batch.
std::vector<Bytes> kept_before(const PassContext& context) {
  std::vector<Bytes> sums(1);
  for (const Operator& current : context.model.operators())
    sums.push_back(sums.back() + context.activation_bytes(kept_values(current, context.training.precision)));
  return sums;
}

/// A buffer for each stretch of operators that one forward task makes and one backward task uses up.
void add_activations(RankProgram& ranks, const std::vector<Bytes>& kept) {
  std::map<int, std::vector<Task*>> unfinished;  // Forward tasks, by micro-batch.
  for (Task& task : ranks.tasks) {
    if (task.as<Accumulate>() != nullptr)
      task.allocates = task.frees = {add_buffer(ranks, MemoryPart::activations, kept.back())};
    const auto* compute = task.as<Compute>();
    if (compute == nullptr) continue;
    std::vector<Task*>& makers = unfinished[task.micro_batch];
    if (compute->pass == Pass::forward) {
      makers.push_back(&task);
      continue;
    }
    while (!makers.empty()) {
      const OperatorRange made = makers.back()->as<Compute>()->operators;
      const int first = std::max(made.first, compute->operators.first),
                end = std::min(made.end, compute->operators.end);
      if (first >= end) break;
      const BufferId buffer = add_buffer(ranks, MemoryPart::activations, kept[end] - kept[first]);
      makers.back()->allocates.push_back(buffer);
      task.frees.push_back(buffer);
      if (first > made.first) break;
      makers.pop_back();
    }
  }
}

std::vector<bool> variables_held(const Graph& model, OperatorRange operators) {
  std::vector<bool> held(model.variables().size());
  for (size_t variable = 0; variable < held.size(); ++variable)
    held[variable] = operators.contains(model.first_use(static_cast<int>(variable)));
  for (int index = operators.first; index < operators.end; ++index) {
    for (const int variable : model.operators()[index].variables) held[variable] = true;
  }
  return held;
}

void add_model_state(const PassContext& context, RankProgram& ranks) {
  const Training& training = context.training;
  const bool on_servers = uses_servers(training.strategy);
  const std::vector<bool> held = variables_held(context.model, ranks.operators);
  Bytes weights, cast, gradients, optimized;
  for (size_t index = 0; index < held.size(); ++index) {
    if (!held[index]) continue;
    const Variable& variable = context.model.variables()[index];
    const Bytes whole = fp32_size * static_cast<double>(variable.elements());
    const double looked_up = static_cast<double>(variable.sparse_lookups) * static_cast<double>(training.batch_size);
    const Bytes used = variable.sparse_lookups > 0
                           ? whole * looked_up / static_cast<double>(std::max<Count>(1, variable.rows()))
                           : whole;
    const Bytes own = context.spreads(variable) ? whole / context.replicas : whole;
    weights += on_servers && variable.trainable ? used : own;
    if (variable.sparse_lookups == 0) cast += whole;
    if (variable.trainable) gradients += used;
    if (variable.trainable && !on_servers) optimized += own;
  }
  const double share = context.shards_state() ? 1.0 / context.replicas : 1;
  // Mixed precision keeps a 16-bit copy of all but sparse tables. Under sharded state only the gathered units have one.
  if (element_bytes(training.precision) == 2 && !context.shards_state()) weights += cast / 2;
  ranks.resident = {{MemoryPart::weights, weights * share},
                    {MemoryPart::gradients, gradients * share},
                    {MemoryPart::optimizer, optimized * state_slots(training.optimizer) * share}};
}

void add_server_state(const PassContext& context, Program& program) {
  std::vector<Bytes> weights(program.servers.size()), sums(program.servers.size());
  Bytes staged;
  for (const ParameterShard& shard : program.shards) {
    const Bytes size = fp32_size * static_cast<double>(shard.elements);
    weights[shard.server] += size;
    sums[shard.server] +=
        shard.sparse() ? shard.payload.total(program.mean_ranks_per_worker()) * program.server_role.quorum : size;
    staged += shard.payload.total(program.mean_ranks_per_worker());
  }
  for (size_t server = 0; server < weights.size(); ++server) {
    program.servers[server].resident = {
        {MemoryPart::weights, weights[server]},
        {MemoryPart::gradients, sums[server]},
        {MemoryPart::optimizer, weights[server] * state_slots(context.training.optimizer)}};
  }
  // What a worker pulls and pushes passes through its host on the way to and from the GPUs.
  program.classes[0].on_host = {{MemoryPart::weights, staged}, {MemoryPart::gradients, staged}};
}

}  // namespace

void add_buffers(const PassContext& context, Program& program) {
  const std::vector<Bytes> kept = kept_before(context);
  for (RankProgram& ranks : program.classes) {
    add_model_state(context, ranks);
    add_activations(ranks, kept);
  }
  if (!program.servers.empty()) add_server_state(context, program);
}

}  // namespace scalecast

// The ranks of a tensor group each compute part of every layer, and sum their results wherever the model's operators
// say (Shoeybi et al. 2019): twice in a block's forward pass and twice in its backward pass. The device waits for each
// sum.

#include <algorithm>

#include "plan/passes/passes.hpp"
#include "plan/passes/rewriter.hpp"

namespace scalecast {
namespace {

/// An abridged pass still alternates this often between computing and exchanging, so that other traffic meets both.
constexpr int abridged_exchanges = 4;

struct Exchange {
  int boundary = 0;  ///< Where the pass has come to.
  Count values = 0;
};

std::vector<Exchange> exchanges_in(const Graph& model, const Compute& compute) {
  const bool forward = compute.pass == Pass::forward;
  std::vector<Exchange> exchanges;
  for (int index = compute.operators.first; index < compute.operators.end; ++index) {
    const Operator& current = model.operators()[index];
    const Count values = forward ? current.summed_forward : current.summed_backward;
    if (values > 0) exchanges.push_back({forward ? index + 1 : index, values});
  }
  if (!forward) std::ranges::reverse(exchanges);
  return exchanges;
}

void split_stage(const PassContext& context, RankProgram& ranks, GroupId group) {
  const size_t in_a_pass = exchanges_in(context.model, {Pass::forward, ranks.operators}).size();
  const int at_a_time =
      context.request.detail == Detail::full ? 1 : std::max(1, static_cast<int>(in_a_pass / abridged_exchanges));
  rewrite_tasks(ranks, [&](Task& task) {
    if (task.as<Compute>() == nullptr) return add_task(ranks, std::move(task));
    const std::vector<Exchange> exchanges = exchanges_in(context.model, *task.as<Compute>());
    const Collective none{
        .kind = CollectiveKind::all_reduce, .group = group, .content = Content::activations, .calls = 0};
    Collective sum = none;
    TaskId last = no_task;
    for (const Exchange& exchange : exchanges) {
      sum.size += context.activation_bytes(static_cast<double>(exchange.values));
      if (++sum.calls < at_a_time && &exchange != &exchanges.back()) continue;
      add_part(ranks, task, exchange.boundary);
      last = add_task(ranks, {.work = sum, .micro_batch = task.micro_batch});
      sum = none;
    }
    return std::max(last, add_rest(ranks, task));
  });
}

}  // namespace

void add_tensor_parallelism(const PassContext& context, Program& program) {
  for (ClassId stage = 0; stage < std::ssize(program.classes); ++stage) {
    program.groups.push_back({"tensor", {stage}, context.training.parallel.tensor, 1});
    split_stage(context, program.classes[stage], static_cast<GroupId>(program.groups.size()) - 1);
  }
}

}  // namespace scalecast

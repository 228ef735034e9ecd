// Gradients are averaged in buckets while backward goes on. The bucket rule is DistributedDataParallel's: add a whole
// tensor, then close the bucket if it has reached its limit. Sparse gradients are gathered, as Horovod does.

#include <algorithm>

#include "plan/strategies/plan_builder.hpp"

namespace scalecast {

void plan_all_reduce(PlanBuilder& builder) {
  const Training& training = builder.scenario.training;
  const Framework& framework = builder.framework;
  const Bytes usual = training.bucket_size.value_or(framework.bucket);
  if (framework.fuses_waiting) builder.plan.fuse_up_to = usual;
  builder.add_accumulation({});
  builder.add_input();
  builder.forward_until(builder.operator_count());
  if (!training.overlap) builder.backward_down_to(0);

  int last = -1;
  const auto exchange = [&](TaskKind kind, std::vector<int> pieces) {
    const int ready = builder.backward_down_to(builder.first_use(pieces.back()));
    last = builder.add({.kind = kind, .lane = collective_lane, .after = {ready}, .pieces = std::move(pieces)});
  };
  std::vector<int> order = builder.pieces_by_use();
  std::ranges::reverse(order);
  std::vector<int> bucket;
  Bytes held;
  Bytes limit = training.bucket_size.value_or(framework.first_bucket);
  for (const int index : order) {
    const Piece& piece = builder.plan.pieces[index];
    if (piece.sparse_rows > 0) {
      exchange(TaskKind::all_gather, {index});
      continue;
    }
    bucket.push_back(index);
    held += piece.values;
    if (held < limit && !framework.fuses_waiting) continue;
    exchange(TaskKind::all_reduce, std::move(bucket));
    bucket = {};
    held = {};
    limit = usual;
  }
  if (!bucket.empty()) exchange(TaskKind::all_reduce, std::move(bucket));
  builder.backward_down_to(0);
  builder.add_update({last});
}

}  // namespace scalecast

// Gradients are averaged in buckets while the last backward pass goes on. The bucket rule is DistributedDataParallel's:
// add a whole tensor, then close the bucket if it has reached its limit. Sparse gradients are gathered, as Horovod
// does.

#include <algorithm>
#include <utility>

#include "plan/passes/passes.hpp"
#include "plan/passes/rewriter.hpp"

namespace scalecast {
namespace {

struct Bucket {
  Collective collective;
  int whole_at = 0;  ///< The operator after whose backward pass all its gradients are there.
};

std::vector<Bucket> fill_buckets(const PassContext& context, const Program& program, OperatorRange operators,
                                 GroupId group) {
  const Framework& framework = context.framework;
  const Bucket empty{{CollectiveKind::all_reduce, group}};
  std::vector<ShardUse> uses = shards_by_use(context.model, program, operators);
  std::ranges::reverse(uses);
  std::vector<Bucket> buckets;
  Bucket open = empty;
  Bytes limit = context.training.bucket_size.value_or(framework.first_bucket);
  for (const ShardUse& use : uses) {
    const ParameterShard& shard = program.shards[use.shard];
    if (shard.spread) continue;
    if (shard.sparse()) {
      const Bytes gathered = shard.payload.total(context.replicas);
      buckets.push_back(
          {{CollectiveKind::all_gather, group, gathered, Content::gradients, {use.shard}}, use.first_operator});
      continue;
    }
    open.collective.shards.push_back(use.shard);
    open.collective.size += shard.payload.dense;
    open.whole_at = use.first_operator;
    if (open.collective.size < limit && !framework.fuses_waiting) continue;
    buckets.push_back(std::exchange(open, empty));
    limit = context.training.bucket_size.value_or(framework.bucket);
  }
  if (!open.collective.shards.empty()) buckets.push_back(std::move(open));
  return buckets;
}

void exchange_in_last_backward(RankProgram& ranks, std::vector<Bucket> buckets, bool overlap) {
  const StreamId stream = add_stream(ranks, "collectives");
  const int last_micro_batch = std::ranges::max_element(ranks.tasks, {}, &Task::micro_batch)->micro_batch;
  TaskId exchanged = no_task;
  rewrite_tasks(ranks, [&](Task& task) {
    if (task.as<Update>() != nullptr) task.after.push_back(exchanged);
    const auto* compute = task.as<Compute>();
    if (compute == nullptr || compute->pass != Pass::backward || task.micro_batch != last_micro_batch)
      return add_task(ranks, std::move(task));
    TaskId computed = overlap ? no_task : add_rest(ranks, task);
    for (Bucket& bucket : buckets) {
      computed = std::max(computed, add_part(ranks, task, bucket.whole_at));
      exchanged = add_task(ranks, {std::move(bucket.collective), stream, {computed}});
    }
    return std::max(computed, add_rest(ranks, task));
  });
}

}  // namespace

void add_gradient_all_reduce(const PassContext& context, Program& program) {
  if (context.framework.fuses_waiting)
    program.fuse_up_to = context.training.bucket_size.value_or(context.framework.bucket);
  for (ClassId index = 0; index < std::ssize(program.classes); ++index) {
    RankProgram& ranks = program.classes[index];
    const GroupId group = add_replica_group(program, index, context.replicas);
    exchange_in_last_backward(ranks, fill_buckets(context, program, ranks.operators, group), context.training.overlap);
  }
  // The hooks' time is charged once, with the last input. A pipeline's stages each have their share of them.
  std::vector<Task>& tasks = program.classes[0].tasks;
  const auto last_input =
      std::find_if(tasks.rbegin(), tasks.rend(), [](const Task& task) { return task.as<Input>() != nullptr; });
  std::get<Input>(last_input->work).hooks = static_cast<int>(program.shards.size() / program.classes.size());
}

}  // namespace scalecast

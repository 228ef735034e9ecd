// Fully sharded data parallelism (Zhao et al. 2023): each unit's weights are gathered for forward and again for
// backward, one unit ahead, and its gradients are reduced to their owners. Every micro-batch does all of it. Frozen
// weights are gathered like any others.

#include <algorithm>

#include "plan/passes/passes.hpp"
#include "plan/passes/rewriter.hpp"

namespace scalecast {
namespace {

constexpr double usual_units = 24;  // In the whole model: about one for each block of a transformer.

class Sharder {
 public:
  Sharder(const PassContext& context, Program& program, ClassId index, Bytes least_unit)
      : context_(context),
        program_(program),
        ranks_(program.classes[index]),
        group_(add_replica_group(program, index, context.replicas)),
        stream_(add_stream(ranks_, "collectives")),
        units_(group_layers(context.model, program, ranks_.operators, least_unit)),
        keeps_last_unit_(program.classes.size() == 1) {}

  TaskId rewrite(Task& task) {
    if (const auto* compute = task.as<Compute>())
      return last_on_device_ = compute->pass == Pass::forward ? forward(task) : backward(task);
    if (auto* input = std::get_if<Input>(&task.work))
      input->hooks = static_cast<int>(program_.shards.size() / program_.classes.size());
    if (auto* update = std::get_if<Update>(&task.work)) {
      update->share /= context_.replicas;
      task.after.push_back(last_reduced_);
    }
    const bool on_device = task.stream == device_stream;
    const TaskId added = add_task(ranks_, std::move(task));
    if (on_device) last_on_device_ = added;
    return added;
  }

 private:
  struct Gathered {
    TaskId task = no_task;
    BufferId buffer = 0;
  };

  Collective collective(CollectiveKind kind, const LayerGroup& unit) const {
    const bool weights = kind == CollectiveKind::all_gather;
    Collective made{kind, group_, {}, weights ? Content::weights : Content::gradients};
    for (const ShardId index : unit.shards) {
      const ParameterShard& shard = program_.shards[index];
      if (!weights && !context_.model.variables()[shard.variable].trainable) continue;
      made.shards.push_back(index);
      made.size += shard.payload.dense;
    }
    return made;
  }

  Gathered gather(const LayerGroup& unit, TaskId after, int micro_batch) {
    Collective weights = collective(CollectiveKind::all_gather, unit);
    const BufferId buffer = add_buffer(ranks_, MemoryPart::workspace, weights.size);
    return {add_task(ranks_, {std::move(weights), stream_, {after}, micro_batch, {buffer}}), buffer};
  }

  TaskId forward(Task& task) {
    const bool ahead = context_.training.overlap;
    TaskId computed = last_on_device_;
    Gathered current = gather(units_[0], computed, task.micro_batch);
    for (size_t unit = 0; unit < units_.size(); ++unit) {
      const bool last = unit + 1 == units_.size();
      Gathered next;
      if (!last && ahead) next = gather(units_[unit + 1], computed, task.micro_batch);
      task.after.push_back(current.task);
      computed = add_part(ranks_, task, units_[unit].operators.end);
      if (last && keeps_last_unit_) {
        still_whole_ = current;
      } else {
        ranks_.tasks[computed].frees.push_back(current.buffer);
      }
      current = last || ahead ? next : gather(units_[unit + 1], computed, task.micro_batch);
    }
    return computed;
  }

  TaskId backward(Task& task) {
    const bool ahead = context_.training.overlap;
    TaskId computed = last_on_device_;
    Gathered current = keeps_last_unit_ ? still_whole_ : gather(units_.back(), computed, task.micro_batch);
    for (size_t unit = units_.size(); unit-- > 0;) {
      Gathered next;
      if (unit > 0 && ahead) next = gather(units_[unit - 1], computed, task.micro_batch);
      task.after.push_back(current.task);
      computed = add_part(ranks_, task, units_[unit].operators.first);
      ranks_.tasks[computed].frees.push_back(current.buffer);
      reduce(units_[unit], computed, task.micro_batch);
      current = unit == 0 || ahead ? next : gather(units_[unit - 1], computed, task.micro_batch);
    }
    return computed;
  }

  void reduce(const LayerGroup& unit, TaskId computed, int micro_batch) {
    Collective gradients = collective(CollectiveKind::reduce_scatter, unit);
    if (gradients.shards.empty()) return;
    const BufferId whole = add_buffer(ranks_, MemoryPart::workspace, gradients.size);
    ranks_.tasks[computed].allocates.push_back(whole);
    last_reduced_ = add_task(ranks_, {std::move(gradients), stream_, {computed}, micro_batch, {}, {whole}});
  }

  const PassContext& context_;
  const Program& program_;
  RankProgram& ranks_;
  GroupId group_;
  StreamId stream_;
  std::vector<LayerGroup> units_;
  bool keeps_last_unit_;  ///< Backward follows forward at once, so the unit between them is not gathered twice.
  Gathered still_whole_;
  TaskId last_on_device_ = no_task, last_reduced_ = no_task;
};

}  // namespace

void add_sharded_data_parallelism(const PassContext& context, Program& program) {
  Bytes total;
  for (const ParameterShard& shard : program.shards) total += shard.payload.dense;
  for (ClassId index = 0; index < std::ssize(program.classes); ++index) {
    Sharder sharder(context, program, index, total / usual_units);
    rewrite_tasks(program.classes[index], [&](Task& task) { return sharder.rewrite(task); });
  }
}

}  // namespace scalecast

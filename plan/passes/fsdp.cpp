// Fully sharded data parallelism (Zhao et al. 2023): each unit's weights are gathered for forward and again for
// backward, one unit ahead, and its gradients are reduced to their owners. Every micro-batch does all of it. Frozen
// weights are gathered like any others.

#include <algorithm>

#include "plan/passes/replica_exchange.hpp"

namespace scalecast {
namespace {

/// A transformer's blocks, its embedding and its head. Any other model is cut into about as many.
std::vector<LayerGroup> units_of(const Graph& model, const Program& program) {
  constexpr double usual_units = 24;
  const OperatorRange all = program.classes[0].chunks[0];
  if (!model.transformer()) {
    Bytes total;
    for (const ParameterShard& shard : program.shards) total += shard.payload.dense;
    return group_layers(model, program, all, total / usual_units);
  }
  std::vector<LayerGroup> units;
  for (const OperatorRange operators : cut_into_stages(model, most_stages(model))) units.push_back({operators});
  auto unit = units.begin();
  for (const ShardUse& use : shards_by_use(model, program, all)) {
    while (!unit->operators.contains(use.first_operator)) ++unit;
    unit->shards.push_back(use.shard);
  }
  return units;
}

class Sharder {
 public:
  Sharder(const PassContext& context, Program& program)
      : context_(context),
        program_(program),
        ranks_(program.classes[0]),
        exchange_(context, program, 0),
        units_(units_of(context.model, program)),
        last_micro_batch_(last_micro_batch(ranks_)) {}

  TaskId rewrite(Task& task) {
    if (const auto* compute = task.as<Compute>())
      return last_on_device_ = compute->pass == Pass::forward ? forward(task) : backward(task);
    if (auto* input = std::get_if<Input>(&task.work)) input->hooks = hooks_of_a_stage(program_);
    if (task.as<Update>() != nullptr) std::ranges::copy(exchange_.last_in_streams(), std::back_inserter(task.after));
    return last_on_device_ = add_task(ranks_, std::move(task));
  }

 private:
  struct Gathered {
    TaskId task = no_task;
    BufferId buffer = 0;
  };

  Gathered gather(const LayerGroup& unit, TaskId after, int micro_batch) {
    const TaskId gathered = exchange_.gather(unit.shards, {after, micro_batch});
    const BufferId buffer = add_buffer(ranks_, MemoryPart::workspace, exchange_.weight_bytes(unit.shards));
    ranks_.tasks[gathered].allocates.push_back(buffer);
    return {gathered, buffer};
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
      if (last) {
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
    Gathered current = still_whole_;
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
    const TaskId reduced = exchange_.reduce(unit.shards, {computed, micro_batch}, micro_batch == last_micro_batch_);
    const BufferId whole = add_buffer(ranks_, MemoryPart::workspace, exchange_.gradient_bytes(unit.shards));
    ranks_.tasks[computed].allocates.push_back(whole);
    ranks_.tasks[reduced].frees.push_back(whole);
  }

  const PassContext& context_;
  const Program& program_;
  RankProgram& ranks_;
  ReplicaExchange exchange_;
  std::vector<LayerGroup> units_;
  int last_micro_batch_;
  Gathered still_whole_;  ///< Backward follows forward at once, so the unit between them is not gathered twice.
  TaskId last_on_device_ = no_task;
};

}  // namespace

void add_sharded_data_parallelism(const PassContext& context, Program& program) {
  Sharder sharder(context, program);
  rewrite_tasks(program.classes[0], [&](Task& task) { return sharder.rewrite(task); });
}

}  // namespace scalecast

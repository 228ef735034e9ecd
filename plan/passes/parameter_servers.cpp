// Workers pull weights and push gradients layer by layer, and servers apply the updates (Li et al. 2014). Whether that
// is synchronous lies wholly in the servers' role.

#include <algorithm>
#include <cmath>
#include <limits>

#include "plan/passes/passes.hpp"
#include "plan/passes/rewriter.hpp"

namespace scalecast {
namespace {

constexpr Bytes everything(std::numeric_limits<double>::infinity());

ServerRole server_role(const Training& training, int workers) {
  if (training.strategy == Strategy::ps_sync)
    return {workers - training.backup_workers, true, PullGate{PullGate::Counter::updates}};
  if (training.staleness) return {1, false, PullGate{PullGate::Counter::slowest_worker, *training.staleness}};
  return {};
}

/// The first half of the layers and the second.
std::vector<LayerGroup> halves(const std::vector<LayerGroup>& layers) {
  std::vector<LayerGroup> merged;
  for (size_t i = 0; i < layers.size(); ++i) {
    if (i == 0 || i == (layers.size() + 1) / 2) merged.push_back({layers[i].operators});
    merged.back().operators.end = layers[i].operators.end;
    merged.back().shards.insert(merged.back().shards.end(), layers[i].shards.begin(), layers[i].shards.end());
  }
  return merged;
}

class TransferWriter {
 public:
  TransferWriter(const PassContext& context, Program& program)
      : context_(context),
        program_(program),
        ranks_(program.classes[0]),
        pushed_(group_layers(context.model, program, ranks_.operators,
                             context.training.overlap ? context.framework.batch_below : everything)),
        pulled_(context.framework.unordered_pulls ? halves(pushed_) : pushed_) {
    for (int server = 0; server < program.server_count(); ++server) {
      add_stream(ranks_, "pull from server " + std::to_string(server));
      add_stream(ranks_, "push to server " + std::to_string(server));
    }
  }

  TaskId rewrite(Task& task) {
    if (task.as<Update>() != nullptr) return no_task;
    const int steps_per_call = context_.training.steps_per_execution;
    if (ranks_.tasks.empty() && steps_per_call > 0) add_task(ranks_, {Dispatch{steps_per_call}});
    // The pulls follow the input where they can, because a sparse one needs the batch's ids.
    if (task.as<Input>() != nullptr) return add_task(ranks_, std::move(task));
    if (pulls_.empty()) add_pulls(static_cast<TaskId>(ranks_.tasks.size()) - 1);
    const auto* compute = task.as<Compute>();
    if (compute != nullptr) return compute->pass == Pass::forward ? forward(task) : backward(task);
    for (const std::vector<TaskId>& pulls : pulls_) task.after.insert(task.after.end(), pulls.begin(), pulls.end());
    return add_task(ranks_, std::move(task));
  }

 private:
  void add_pulls(TaskId after) {
    for (const LayerGroup& layers : pulled_) {
      std::vector<TaskId>& added = pulls_.emplace_back();
      for (ServerTransfer& transfer : by_server(layers)) {
        const StreamId stream = 1 + 2 * transfer.server;
        added.push_back(add_task(ranks_, {Pull{std::move(transfer)}, stream, {after}}));
      }
    }
  }

  TaskId forward(Task& task) {
    TaskId computed = no_task;
    for (size_t i = 0; i < pulled_.size(); ++i) {
      task.after = pulls_[i];
      computed = add_part(ranks_, task, pulled_[i].operators.end);
    }
    return computed;
  }

  TaskId backward(Task& task) {
    TaskId computed = no_task;
    for (auto layers = pushed_.rbegin(); layers != pushed_.rend(); ++layers) {
      computed = add_part(ranks_, task, layers->operators.first);
      for (ServerTransfer& transfer : by_server(*layers)) {
        const StreamId stream = 2 + 2 * transfer.server;
        const Bytes updated = weights_updated(transfer);
        add_task(ranks_, {Push{std::move(transfer), updated}, stream, {computed}});
      }
    }
    return computed;
  }

  /// One transfer for each server that holds part of the layers.
  std::vector<ServerTransfer> by_server(const LayerGroup& layers) const {
    std::vector<ShardId> shards = layers.shards;
    std::ranges::stable_sort(shards, {}, [&](ShardId shard) { return program_.shards[shard].server; });
    const bool share_messages = context_.framework.batch_below.value > 0;
    std::vector<ServerTransfer> transfers;
    for (const ShardId index : shards) {
      const ParameterShard& shard = program_.shards[index];
      if (transfers.empty() || transfers.back().server != shard.server)
        transfers.push_back({.server = shard.server, .messages = 0});
      ServerTransfer& transfer = transfers.back();
      transfer.shards.push_back(index);
      transfer.payload += shard.payload;
      transfer.messages = share_messages ? messages_for(transfer.payload.total(ranks_per_worker_))
                                         : transfer.messages + messages_for(shard.payload.values(ranks_per_worker_));
    }
    return transfers;
  }

  double messages_for(Bytes size) const {
    const Bytes limit = context_.framework.message_limit;
    return limit.value > 0 ? std::max(1.0, std::ceil(size / limit)) : 1;
  }

  Bytes weights_updated(const ServerTransfer& transfer) const {
    const bool whole_tables = context_.training.optimizer == Optimizer::adam && context_.framework.dense_adam;
    const double widening = static_cast<double>(sizeof(float)) / element_bytes(program_.wire_precision);
    Bytes updated;
    for (const ShardId index : transfer.shards) {
      const ParameterShard& shard = program_.shards[index];
      const Bytes whole(sizeof(float) * static_cast<double>(shard.elements));
      const Bytes touched = shard.payload.values(ranks_per_worker_) * widening * program_.server_role.quorum;
      updated += whole_tables ? whole : std::min(whole, touched);
    }
    return updated;
  }

  const PassContext& context_;
  const Program& program_;
  RankProgram& ranks_;
  double ranks_per_worker_ = program_.mean_ranks_per_worker();
  std::vector<LayerGroup> pushed_, pulled_;
  std::vector<std::vector<TaskId>> pulls_;  ///< For each of `pulled_`.
};

}  // namespace

void add_parameter_servers(const PassContext& context, Program& program) {
  const int workers = program.worker_count();
  const bool dedicated = context.request.server_location == ServerLocation::dedicated;
  for (int server = 0; server < context.request.servers; ++server)
    program.servers.push_back({dedicated ? workers + server : server % workers});
  program.server_role = server_role(context.training, workers);
  TransferWriter writer(context, program);
  rewrite_tasks(program.classes[0], [&](Task& task) { return writer.rewrite(task); });
}

}  // namespace scalecast

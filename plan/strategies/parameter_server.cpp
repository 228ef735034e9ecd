// Workers pull weights and push gradients layer by layer, and servers apply the updates (Li et al. 2014). Whether that
// is synchronous lies wholly in the servers' role.

#include <algorithm>
#include <cmath>
#include <limits>

#include "plan/strategies/plan_builder.hpp"

namespace scalecast {
namespace {

constexpr Bytes everything(std::numeric_limits<double>::infinity());

ServerRole server_role(const Training& training, int workers) {
  if (training.strategy == Strategy::ps_sync)
    return {workers - training.backup_workers, true, Wait{Wait::Counter::updates}};
  if (training.staleness) return {1, false, Wait{Wait::Counter::slowest_worker, 1, -*training.staleness}};
  return {};
}

int message_count(const PlanBuilder& builder, const Task& task) {
  const Framework& framework = builder.framework;
  const auto messages = [&](Bytes size) {
    return framework.message_limit.value > 0 ? std::max(1.0, std::ceil(size / framework.message_limit)) : 1;
  };
  double count = 0;
  for (const int piece : task.pieces) count += messages(builder.plan.pieces[piece].values);
  return static_cast<int>(
      std::min(1e9, framework.batch_below.value > 0 ? messages(builder.plan.payload(task)) : count));
}

/// One task for each server that holds part of the stage.
std::vector<int> add_transfers(PlanBuilder& builder, TaskKind kind, const Stage& stage, int after) {
  std::vector<int> pieces = stage.pieces;
  const auto server_of = [&](int piece) { return builder.plan.pieces[piece].server; };
  std::ranges::stable_sort(pieces, {}, server_of);
  std::vector<int> added;
  for (auto first = pieces.begin(); first != pieces.end();) {
    const int server = server_of(*first);
    const auto end = std::find_if(first, pieces.end(), [&](int piece) { return server_of(piece) != server; });
    Task task{.kind = kind,
              .lane = 1 + 2 * server + (kind == TaskKind::push ? 1 : 0),
              .after = {after},
              .pieces = {first, end},
              .server = server};
    task.messages = message_count(builder, task);
    added.push_back(builder.add(std::move(task)));
    first = end;
  }
  return added;
}

/// The first half of the layers and the second.
std::vector<Stage> halves(const std::vector<Stage>& stages) {
  std::vector<Stage> merged;
  for (size_t i = 0; i < stages.size(); ++i) {
    if (i == 0 || i == (stages.size() + 1) / 2) merged.push_back({stages[i].first_operator});
    merged.back().pieces.insert(merged.back().pieces.end(), stages[i].pieces.begin(), stages[i].pieces.end());
  }
  return merged;
}

}  // namespace

void plan_parameter_server(PlanBuilder& builder) {
  const Training& training = builder.scenario.training;
  builder.plan.server = server_role(training, builder.plan.workers);
  const std::vector<Stage> stages = builder.stages(training.overlap ? builder.framework.batch_below : everything);
  const std::vector<Stage> pull_stages = builder.framework.unordered_pulls ? halves(stages) : stages;

  int start = training.steps_per_execution > 0 ? builder.add({.kind = TaskKind::dispatch}) : -1;
  if (training.accumulation == 1) start = builder.add_input();  // A sparse pull needs the batch's ids.
  std::vector<std::vector<int>> pulls;
  std::vector<int> all_pulls;
  for (const Stage& stage : pull_stages) {
    pulls.push_back(add_transfers(builder, TaskKind::pull, stage, start));
    all_pulls.insert(all_pulls.end(), pulls.back().begin(), pulls.back().end());
  }
  if (builder.add_accumulation(all_pulls) >= 0) builder.add_input();
  for (size_t i = 0; i < pull_stages.size(); ++i) {
    builder.forward_until(i + 1 < pull_stages.size() ? pull_stages[i + 1].first_operator : builder.operator_count(),
                          pulls[i]);
  }
  for (auto stage = stages.rbegin(); stage != stages.rend(); ++stage) {
    add_transfers(builder, TaskKind::push, *stage, builder.backward_down_to(stage->first_operator));
  }
}

}  // namespace scalecast

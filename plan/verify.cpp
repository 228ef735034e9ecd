#include <algorithm>
#include <stdexcept>

#include "plan/step_plan.hpp"

namespace scalecast {
namespace {

void require(bool holds, const char* rule) {
  if (!holds) throw std::logic_error(std::string("invalid step plan: ") + rule);
}

/// For each task, the latest task of each lane that is certainly done before it starts.
std::vector<std::vector<int>> vector_clocks(const StepPlan& plan) {
  std::vector<std::vector<int>> clocks;
  std::vector<int> last_in_lane(plan.lanes, -1);
  for (const Task& task : plan.tasks) {
    const int index = static_cast<int>(clocks.size());
    std::vector<int> clock(plan.lanes, -1);
    std::vector<int> before = task.after;
    if (last_in_lane[task.lane] >= 0) before.push_back(last_in_lane[task.lane]);
    for (const int earlier : before) {
      require(earlier >= 0 && earlier < index, "a task waits for a later one");
      std::ranges::transform(clock, clocks[earlier], clock.begin(), [](int a, int b) { return std::max(a, b); });
      clock[plan.tasks[earlier].lane] = std::max(clock[plan.tasks[earlier].lane], earlier);
    }
    last_in_lane[task.lane] = index;
    clocks.push_back(std::move(clock));
  }
  return clocks;
}

/// The task that runs each operator in this pass.
std::vector<int> runners(const StepPlan& plan, TaskKind kind, size_t operators) {
  std::vector<int> runner(operators, -1);
  for (size_t index = 0; index < plan.tasks.size(); ++index) {
    const Task& task = plan.tasks[index];
    for (int at = task.first_operator; task.kind == kind && at < task.end_operator; ++at) {
      require(runner.at(at) < 0, "an operator runs twice");
      runner[at] = static_cast<int>(index);
    }
  }
  require(std::ranges::count(runner, -1) == 0, "an operator does not run");
  require(kind == TaskKind::forward ? std::ranges::is_sorted(runner) : std::ranges::is_sorted(runner, std::greater()),
          "operators run out of order");
  return runner;
}

}  // namespace

void verify(const StepPlan& plan, const Graph& model) {
  const std::vector<std::vector<int>> clocks = vector_clocks(plan);
  const auto precedes = [&](int earlier, int later) { return clocks[later][plan.tasks[earlier].lane] >= earlier; };
  const std::vector<int> forward = runners(plan, TaskKind::forward, model.operators().size());
  const std::vector<int> backward = runners(plan, TaskKind::backward, model.operators().size());
  require(precedes(forward.back(), backward.back()), "backward starts before forward ends");

  std::vector<int> fetched(plan.pieces.size()), sent(plan.pieces.size(), -1), applied(plan.pieces.size());
  for (int index = 0; index < static_cast<int>(plan.tasks.size()); ++index) {
    const Task& task = plan.tasks[index];
    for (const int piece : task.pieces) {
      const int use = model.first_use(plan.pieces[piece].variable);
      require(task.server == plan.pieces[piece].server, "a piece travels to the wrong server");
      if (task.kind == TaskKind::pull || (task.kind == TaskKind::all_gather && plan.sharded_state)) {
        require(precedes(index, fetched[piece]++ == 0 ? forward[use] : backward[use]),
                "a weight is used before it arrives");
        continue;
      }
      require(precedes(backward[use], index), "a gradient is used before it is whole");
      if (task.kind == TaskKind::update) {
        require(sent[piece] >= 0 ? precedes(sent[piece], index) : plan.workers == 1,
                "an update does not wait for its gradient");
      } else {
        require(sent[piece] < 0, "a gradient is exchanged twice");
        sent[piece] = index;
      }
      if (task.kind == TaskKind::update || task.kind == TaskKind::push) ++applied[piece];
    }
  }
  Count covered = 0;
  for (size_t piece = 0; piece < plan.pieces.size(); ++piece) {
    require(applied[piece] == 1, "a piece is not updated exactly once");
    require(plan.pieces[piece].server < 0 || fetched[piece] == 1, "a piece is not pulled exactly once");
    covered += plan.pieces[piece].elements;
  }
  require(covered == model.trainable_parameters(), "the pieces do not add up to the model");
}

}  // namespace scalecast

#include "plan/strategies/plan_builder.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "plan/placement.hpp"

namespace scalecast {

PlanBuilder::PlanBuilder(const Scenario& source)
    : scenario(source), framework(framework_named(source.training.framework)), backward_done_(operator_count()) {
  plan.workers = scenario.cluster.worker_count();
  plan.servers = scenario.cluster.servers.count;
  plan.wire_precision = scenario.training.wire_precision;
  plan.pieces = place_variables(scenario);
}

std::vector<int> PlanBuilder::pieces_by_use() const {
  std::vector<int> order(plan.pieces.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int piece) { return first_use(piece); });
  return order;
}

std::vector<Stage> PlanBuilder::stages(Bytes least) const {
  std::vector<Stage> all(1);
  Bytes held;
  for (const int piece : pieces_by_use()) {
    const bool new_layer = !all.back().pieces.empty() && first_use(piece) != first_use(all.back().pieces.back());
    if (new_layer && held >= least) {
      all.push_back({first_use(piece)});
      held = {};
    }
    all.back().pieces.push_back(piece);
    held += plan.pieces[piece].values;
  }
  return all;
}

int PlanBuilder::add(Task task) {
  std::erase(task.after, -1);
  plan.lanes = std::max(plan.lanes, task.lane + 1);
  plan.tasks.push_back(std::move(task));
  return static_cast<int>(plan.tasks.size()) - 1;
}

int PlanBuilder::add_input() { return add({.kind = TaskKind::input}); }

int PlanBuilder::add_accumulation(std::vector<int> after) {
  const int repeats = scenario.training.accumulation - 1;
  if (repeats == 0) return -1;
  return add(
      {.kind = TaskKind::accumulate, .after = std::move(after), .end_operator = operator_count(), .repeats = repeats});
}

int PlanBuilder::forward_until(int end_operator, std::vector<int> after) {
  const int first = std::exchange(forward_done_, end_operator);
  return add(
      {.kind = TaskKind::forward, .after = std::move(after), .first_operator = first, .end_operator = end_operator});
}

int PlanBuilder::backward_down_to(int first_operator, std::vector<int> after) {
  if (first_operator >= backward_done_) return last_backward_;
  const int end = std::exchange(backward_done_, first_operator);
  last_backward_ = add(
      {.kind = TaskKind::backward, .after = std::move(after), .first_operator = first_operator, .end_operator = end});
  return last_backward_;
}

int PlanBuilder::add_update(std::vector<int> after) {
  return add({.kind = TaskKind::update, .after = std::move(after), .pieces = pieces_by_use()});
}

}  // namespace scalecast

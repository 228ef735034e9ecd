#pragma once

#include <vector>

#include "plan/step_plan.hpp"
#include "scenario/constants.hpp"

namespace scalecast {

/// Pieces that are first needed, and whose gradients are last made, at or after `first_operator`.
struct Stage {
  int first_operator = 0;
  std::vector<int> pieces;
};

/// What the strategies share: the pieces, and the device's lane of tasks.
class PlanBuilder {
 public:
  explicit PlanBuilder(const Scenario& source);

  const Scenario& scenario;
  const Framework& framework;
  StepPlan plan;

  int operator_count() const { return static_cast<int>(scenario.model->operators().size()); }
  int first_use(int piece) const { return scenario.model->first_use(plan.pieces[piece].variable); }
  /// Every piece, in the order in which forward needs them.
  std::vector<int> pieces_by_use() const;
  /// Whole layers in that order, each stage holding at least `least` if it can. The first begins at operator 0.
  std::vector<Stage> stages(Bytes least) const;

  /// These return the index of the task.
  int add(Task task);
  int add_input();
  /// All but the last micro-step. Adds nothing, and returns -1, without accumulation.
  int add_accumulation(std::vector<int> after);
  int forward_until(int end_operator, std::vector<int> after = {});
  /// Adds no task if backward has come that far already.
  int backward_down_to(int first_operator, std::vector<int> after = {});
  int add_update(std::vector<int> after);

 private:
  int forward_done_ = 0;
  int backward_done_;
  int last_backward_ = -1;
};

inline constexpr int collective_lane = 1;

void plan_local(PlanBuilder& builder);
void plan_parameter_server(PlanBuilder& builder);
void plan_all_reduce(PlanBuilder& builder);
void plan_fsdp(PlanBuilder& builder);

}  // namespace scalecast

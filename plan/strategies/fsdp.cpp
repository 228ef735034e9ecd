// Fully sharded data parallelism (Zhao et al. 2023): each unit's weights are gathered for forward and again for
// backward, one unit ahead, and its gradients are reduced to their owners. Every micro-step does all of it.

#include "plan/strategies/plan_builder.hpp"

namespace scalecast {

void plan_fsdp(PlanBuilder& builder) {
  constexpr double usual_units = 24;  // About one for each block of a transformer.
  StepPlan& plan = builder.plan;
  const Training& training = builder.scenario.training;
  plan.sharded_state = true;
  plan.passes = training.accumulation;
  Bytes total;
  for (Piece& piece : plan.pieces) {  // A shard of a table is dense, whatever its gradient was.
    piece = {piece.variable, -1, 0,
             piece.elements, 0,  Bytes(static_cast<double>(piece.elements) * element_bytes(plan.wire_precision))};
    total += piece.values;
  }
  const std::vector<Stage> units = builder.stages(total / usual_units);
  const auto collective = [&](TaskKind kind, const Stage& unit, int after) {
    return builder.add({.kind = kind, .lane = collective_lane, .after = {after}, .pieces = unit.pieces});
  };
  int previous = builder.add_input();
  int before_previous = previous;
  for (size_t i = 0; i < units.size(); ++i) {
    const int gathered = collective(TaskKind::all_gather, units[i], training.overlap ? before_previous : previous);
    before_previous = previous;
    previous = builder.forward_until(i + 1 < units.size() ? units[i + 1].first_operator : builder.operator_count(),
                                     {gathered});
  }
  int gathered = -1;  // The last unit is still whole.
  int reduced = -1;
  for (size_t i = units.size(); i-- > 0;) {
    const int needed = gathered;
    if (i > 0 && training.overlap) gathered = collective(TaskKind::all_gather, units[i - 1], previous);
    previous = builder.backward_down_to(units[i].first_operator, {needed});
    reduced = collective(TaskKind::reduce_scatter, units[i], previous);
    if (i > 0 && !training.overlap) gathered = collective(TaskKind::all_gather, units[i - 1], previous);
  }
  builder.add_update({reduced});
}

}  // namespace scalecast

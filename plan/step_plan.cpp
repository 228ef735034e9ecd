#include "plan/step_plan.hpp"

#include "plan/strategies/plan_builder.hpp"
#include "plan/trace.hpp"

namespace scalecast {

Bytes StepPlan::payload(const Task& task) const {
  Bytes total;
  for (const int piece : task.pieces) total += pieces[piece].values + pieces[piece].ids;
  return total;
}

Bytes StepPlan::server_payload(int index) const {
  Bytes total;
  for (const Piece& piece : pieces) {
    if (piece.server == index) total += 2 * (piece.values + piece.ids);
  }
  return total;
}

Bytes StepPlan::payload_per_step() const {
  const double others = (workers - 1.0) / workers;
  Bytes total;
  for (const Task& task : tasks) {
    switch (task.kind) {
      case TaskKind::pull:
      case TaskKind::push: total += payload(task); break;
      case TaskKind::all_reduce: total += payload(task) * 2 * others; break;
      case TaskKind::all_gather: total += payload(task) * (sharded_state ? others : workers - 1); break;
      case TaskKind::reduce_scatter: total += payload(task) * others; break;
      default: break;
    }
  }
  return total * passes;
}

StepPlan plan_step(const Scenario& scenario) {
  // In the order of Strategy.
  constexpr void (*planners[])(PlanBuilder&) = {plan_local, plan_parameter_server, plan_parameter_server,
                                                plan_all_reduce, plan_fsdp};
  const bool alone = scenario.cluster.device_count() == 1 && !uses_servers(scenario.training.strategy);
  PlanBuilder builder(scenario);
  planners[alone ? 0 : static_cast<int>(scenario.training.strategy)](builder);
  return std::move(builder.plan);
}

std::string lane_name(const Task& task) {
  if (task.lane == 0) return "device";
  if (task.server < 0) return "collectives";
  return (task.kind == TaskKind::pull ? "pull from server " : "push to server ") + std::to_string(task.server);
}

}  // namespace scalecast

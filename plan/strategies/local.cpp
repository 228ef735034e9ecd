// One device, and nothing to exchange.

#include "plan/strategies/plan_builder.hpp"

namespace scalecast {

void plan_local(PlanBuilder& builder) {
  builder.add_accumulation({});
  builder.add_input();
  builder.forward_until(builder.operator_count());
  builder.backward_down_to(0);
  builder.add_update({});
}

}  // namespace scalecast

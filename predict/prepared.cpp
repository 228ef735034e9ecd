#include "predict/prepared.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "predict/measured_costs.hpp"

namespace scalecast {

std::vector<GroupTimes> Prepared::times(const Corrections& corrections) const {
  std::vector<GroupTimes> groups;
  for (size_t index = 0; index < costs.size(); ++index) {
    Costs corrected = costs[index];
    corrections.apply(corrected);
    const double factor = corrections.kernel_factor(scenario, scenario.cluster.workers[index]);
    groups.push_back({queue_kernels(*kernels[index], Seconds(corrected.launch), factor), corrected});
  }
  return groups;
}

SimulationResult Prepared::simulate(const Corrections& corrections, const SimulationOptions& options) const {
  return scalecast::simulate({scenario, plan, times(corrections), options});
}

ComputeBasis Prepared::basis() const {
  ComputeBasis least = ComputeBasis::layer_times;
  for (const auto& group : kernels) least = std::min(least, group->basis);
  return least;
}

Prepared Preparer::prepare_times(Scenario scenario) const {
  if (profile_) apply_measured_links(*profile_, scenario);
  Prepared prepared;
  std::vector<Assumption> measured;
  const Training& t = scenario.training;
  for (const WorkerGroup& group : scenario.cluster.workers) {
    Costs& costs = prepared.costs.emplace_back(costs_for(scenario, group, constants_));
    measured.clear();
    if (profile_) apply_measured_costs(*profile_, scenario, group, costs, measured);
    const std::string key = fmt::format("{} {} {} {} {} {} {} {} {}", device_key(scenario, group), t.batch_size,
                                        t.timed_batch_size, name_of(t.optimizer), t.framework == "ideal",
                                        t.fused_kernels, t.threads, group.gpus == 0 ? group.cpus : 0, costs.cpu_flops);
    std::shared_ptr<const KernelTimes>& known = kernels_[{scenario.model, key}];
    if (!known)
      known = std::make_shared<KernelTimes>(kernel_times(scenario, group, profile_ ? &*profile_ : nullptr, costs));
    prepared.kernels.push_back(known);
  }
  scenario.assumptions.insert(scenario.assumptions.end(), measured.begin(), measured.end());
  prepared.scenario = std::move(scenario);
  return prepared;
}

Prepared Preparer::prepare(Scenario scenario) const {
  Prepared prepared = prepare_times(std::move(scenario));
  prepared.plan = plan_step(prepared.scenario);
  return prepared;
}

}  // namespace scalecast

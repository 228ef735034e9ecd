#include "predict/physical_limit.hpp"

#include <algorithm>

#include "model/primitives.hpp"
#include "plan/traffic.hpp"

namespace scalecast {

std::pair<double, std::string> physical_limit(const CompiledScenario& run) {
  const Scenario& scenario = run.scenario;
  const WorkerGroup& group = scenario.cluster.workers[0];
  std::pair<double, std::string> limit{1e300, ""};
  if (scenario.cluster.workers.size() > 1) return limit;
  const double samples = static_cast<double>(scenario.training.batch_size) * scenario.training.accumulation *
                         group.devices() / scenario.training.parallel.devices() / group.processes;
  if (group.gpu && scenario.model->runnable()) {
    double flops = 0;
    for (size_t index = 0; index < scenario.model->operators().size(); ++index) {
      for (const Pass pass : {Pass::forward, Pass::backward}) {
        const auto kernel = scenario.model->kernel(static_cast<int>(index), pass, 1, scenario.training.precision);
        for (const Primitive& call : kernel ? primitives(*kernel) : std::vector<Primitive>()) {
          flops += call.flops() * call.repeats / (call.taps > 1 ? 4 : 1);  // Winograd's method saves up to that.
        }
      }
    }
    const double peak = scenario.training.precision == Precision::fp32 &&
                                (scenario.training.tf32 == Tf32::nowhere || group.gpu->tf32 == 0)
                            ? group.gpu->fp32
                            : std::max({group.gpu->fp32, group.gpu->fp16,
                                        scenario.training.precision == Precision::fp8 ? group.gpu->fp8 : 0});
    if (flops > 0)
      limit = {peak / flops * scenario.cluster.device_count(),
               "the peak FLOP/s of its GPUs in " + name_of(scenario.training.precision)};
  }
  const bool servers = scenario.cluster.servers.count > 0;
  if (servers && !scenario.cluster.servers.dedicated()) return limit;
  const double each_way = payload_per_step(*run.program).value / (servers ? 2 : 1);
  if (each_way > 0)
    limit = std::min(limit, {group.bandwidth.value / each_way * samples * group.count, "the workers' links"});
  for (const Bytes both_ways : server_payloads(*run.program)) {
    if (both_ways.value > 0)
      limit = std::min(
          limit, {scenario.cluster.servers.bandwidth.value / (both_ways.value / 2) * samples, "the servers' links"});
  }
  return limit;
}

}  // namespace scalecast

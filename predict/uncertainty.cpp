#include "predict/uncertainty.hpp"

#include <algorithm>
#include <cmath>

namespace scalecast {
namespace {

constexpr double ninetieth_percentile = 1.2816;

double range_constant(const std::string& name) { return built_in_constants()["ranges"][name].as_number(); }

double log_distance(double a, double b) { return std::abs(std::log(std::max(a, 1.0) / std::max(b, 1.0))); }

double unobserved_compute(const CompiledScenario& compiled) {
  // In the order of ComputeBasis.
  const Names names = {"guessed_model", "assumed_cpu", "catalog", "carried_profile", "profile", "layer_times"};
  const bool guessed = compiled.basis() <= ComputeBasis::catalog && compiled.scenario.model->guessed();
  return range_constant(names[guessed ? 0 : static_cast<int>(compiled.basis())]);
}

double compute_distance(const Scenario& asked, const WorkerGroup& group, const Scenario& seen) {
  const WorkerGroup& theirs = seen.cluster.workers[0];
  const Training& a = asked.training;
  const Training& b = seen.training;
  const auto name = [](const WorkerGroup& of) { return of.gpus == 0 ? "CPU" : of.gpu ? of.gpu->name : ""; };
  const bool comparable = (group.gpus == 0) == (theirs.gpus == 0) && group.gpu.has_value() == theirs.gpu.has_value();
  double variance = 0;
  const auto add = [&](const char* constant, double amount) {
    variance += std::pow(range_constant(constant) * amount, 2);
  };
  add(comparable ? "other_gpu" : "assumed_cpu", name(group) != name(theirs) ? 1 : 0);
  add("other_precision", a.precision != b.precision || a.fused_kernels != b.fused_kernels ? 1 : 0);
  add("other_model", asked.model->name() != seen.model->name() ? 1 : 0);
  add("other_batch", log_distance(static_cast<double>(a.batch_size), static_cast<double>(b.batch_size)) +
                         log_distance(static_cast<double>(a.sequence_length), static_cast<double>(b.sequence_length)));
  if (group.gpus == 0) add("other_precision", log_distance(compute_threads(a, group), compute_threads(b, theirs)));
  return std::sqrt(variance);
}

/// 0 for the same cluster, and 1 or more for one whose communication tells nothing about the other's.
double cluster_distance(const Scenario& asked, const Scenario& seen) {
  const Cluster& a = asked.cluster;
  const Cluster& b = seen.cluster;
  const bool alike = asked.training.strategy == seen.training.strategy && a.network.transport == b.network.transport &&
                     asked.training.framework == seen.training.framework &&
                     asked.training.parallel == seen.training.parallel &&
                     (a.worker_count() > 1) == (b.worker_count() > 1);
  if (!alike) return 1;
  const double apart = log_distance(a.worker_count(), b.worker_count()) +
                       log_distance(a.workers[0].devices(), b.workers[0].devices()) +
                       log_distance(a.servers.count, b.servers.count) +
                       log_distance(a.workers[0].bandwidth.value, b.workers[0].bandwidth.value) +
                       (asked.training.placement != seen.training.placement || asked.model != seen.model ? 1 : 0);
  return apart / (apart + range_constant("half_distance"));
}

}  // namespace

double Uncertainty::total() const { return std::hypot(compute, communication); }

double Uncertainty::factor() const { return std::exp(ninetieth_percentile * total()); }

double compute_share(const Simulated& result) {
  Seconds computing;
  for (const Delay& delay : result.critical_path) {
    const BottleneckKind kind = delay.cause.kind;
    if (kind == BottleneckKind::compute || kind == BottleneckKind::launch || kind == BottleneckKind::pipeline)
      computing += delay.time;
  }
  return computing / result.step;
}

Uncertainty uncertainty_of(const CompiledScenario& compiled, const Simulated& result,
                           const std::vector<Observation>& observations, const ObservationFit& fit) {
  const Scenario& scenario = compiled.scenario;
  double device = 0;
  for (const WorkerGroup& group : scenario.cluster.workers) {
    double least = unobserved_compute(compiled);
    for (const Observation& seen : observations) {
      least = std::min(least, std::hypot(range_constant("observed"), compute_distance(scenario, group, seen.scenario)));
    }
    device = std::max(device, least);
  }
  double nearness = 1;
  double misfit = 0;
  int nearest_devices = 1;
  for (size_t i = 0; i < observations.size(); ++i) {
    nearness = std::min(nearness, cluster_distance(scenario, observations[i].scenario));
    misfit = std::max(misfit, std::abs(fit.misfit[i]));
    const int devices = observations[i].scenario.cluster.device_count();
    if (log_distance(devices, scenario.cluster.device_count()) <
        log_distance(nearest_devices, scenario.cluster.device_count()))
      nearest_devices = devices;
  }
  const double share = compute_share(result);
  const double error = compiled.costs[0].model_error;
  const bool drifts =
      !compiled.program->synchronous() && compiled.program->worker_count() > 1 && compiled.costs[0].drift > 1;
  const double lost_error = drifts ? std::max(error, range_constant("drifting")) : error;
  const double scale =
      range_constant("scale") * std::sqrt(log_distance(scenario.cluster.device_count(), nearest_devices));
  // Compute that is hidden now would show if it were much longer, so a large doubt counts even then.
  const double exposed = std::min(1.0, share + (1 - share) * device);
  const double layout = scenario.training.parallel.devices() > 1 ? range_constant("model_parallel") * error : 0;
  return {std::hypot(device * exposed, misfit),
          std::hypot(lost_error * (1 - share) * nearness, error * scale, layout * nearness)};
}

}  // namespace scalecast

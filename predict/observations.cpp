#include "predict/observations.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "core/least_squares.hpp"
#include "model/primitives.hpp"

namespace scalecast {
namespace {

// Standard deviations of the logarithm of a speed: runs on a cluster repeat less well than runs on one device.
constexpr double device_noise = 0.002;
constexpr double cluster_noise = 0.007;
constexpr double drifting_noise = 0.03;  // Several asynchronous workers; bench/validate.py saw 5% in short runs.
constexpr double contradiction = 0.08;

/// One correction, and how far from no change it is expected to lie.
struct Unknown {
  std::string key, meaning;
  double spread;
  double Corrections::*field;
  std::string device = {};  ///< In place of `field`.
};

bool is_alone(const Scenario& scenario) {
  return scenario.cluster.device_count() == 1 && !uses_servers(scenario.training.strategy);
}

double noise_of(const Prepared& run) {
  if (is_alone(run.scenario)) return device_noise;
  return run.plan.synchronous() || run.plan.workers == 1 ? cluster_noise : drifting_noise;
}

double kernel_spread(const Prepared& prepared) {
  // In the order of ComputeBasis.
  constexpr double spreads[] = {3, 1.5, 0.5, 0.3, 0.15, 0.1};
  const bool guessed = prepared.scenario.model->guessed() && prepared.basis() <= ComputeBasis::catalog;
  return guessed ? 3 : spreads[static_cast<int>(prepared.basis())];
}

std::vector<Unknown> unknowns_of(const std::vector<Prepared>& runs) {
  const auto any = [&](auto test) {
    return std::ranges::any_of(runs, [&](const Prepared& run) { return test(run.scenario); });
  };
  double spread = 0;
  std::set<std::string> devices;
  for (const Prepared& run : runs) {
    spread = std::max(spread, kernel_spread(run));
    for (const WorkerGroup& group : run.scenario.cluster.workers) devices.insert(device_key(run.scenario, group));
  }
  std::vector<Unknown> unknowns = {{"kernel time", "kernels", spread, &Corrections::kernels},
                                   {"host time", "launches and step overhead", 1, &Corrections::host}};
  for (const std::string& device : devices.size() > 1 ? devices : std::set<std::string>()) {
    unknowns.push_back({"kernel time of " + device, "its kernels", 0.2, nullptr, device});
  }
  if (any([](const Scenario& s) { return s.cluster.worker_count() > 1 || uses_servers(s.training.strategy); })) {
    unknowns.push_back({"link time", "transfers", 0.15, &Corrections::network});
    unknowns.push_back({"messaging time", "costs for each message and byte", 0.5, &Corrections::software});
  }
  if (any([](const Scenario& s) { return s.cluster.workers[0].gpus > 1; })) {
    unknowns.push_back({"interconnect time", "copies inside a machine", 0.4, &Corrections::interconnect});
  }
  if (any([](const Scenario& s) { return s.cluster.device_count() > 1; })) {
    unknowns.push_back({"waiting time", "jitter and synchronisation", 0.7, &Corrections::waiting});
    unknowns.push_back({"overlap cost", "the slowing of kernels by transfers", 0.4, &Corrections::overlap});
    // Against a run on one device, whatever else a distributed job does in every step.
    if (any(is_alone))
      unknowns.push_back({"kernel time when distributed", "kernels", 0.015, &Corrections::distributed});
  }
  return unknowns;
}

Corrections corrections_at(const std::vector<Unknown>& unknowns, const Vector& values) {
  Corrections corrections;
  for (size_t i = 0; i < unknowns.size(); ++i) {
    (unknowns[i].field != nullptr ? corrections.*unknowns[i].field : corrections.devices[unknowns[i].device]) =
        values[i];
  }
  return corrections;
}

/// The most that the hardware could do, and what sets it.
std::pair<double, std::string> physical_limit(const Prepared& run) {
  const Scenario& scenario = run.scenario;
  const WorkerGroup& group = scenario.cluster.workers[0];
  std::pair<double, std::string> limit{1e300, ""};
  if (scenario.cluster.workers.size() > 1) return limit;
  const double samples =
      static_cast<double>(scenario.training.batch_size) * scenario.training.accumulation * group.devices();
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
    const double peak =
        scenario.training.precision == Precision::fp32 ? group.gpu->fp32 : std::max(group.gpu->fp32, group.gpu->fp16);
    if (flops > 0)
      limit = {peak / flops * scenario.cluster.device_count(),
               "the peak FLOP/s of its GPUs in " + name_of(scenario.training.precision)};
  }
  if (scenario.cluster.servers.location != ServerLocation::dedicated && run.plan.servers > 0) return limit;
  const double each_way = run.plan.payload_per_step().value / (run.plan.servers > 0 ? 2 : 1);
  if (each_way > 0)
    limit = std::min(limit, {group.bandwidth.value / each_way * samples * group.count, "the workers' links"});
  for (int server = 0; server < run.plan.servers; ++server) {
    const double bytes = run.plan.server_payload(server).value / 2;
    if (bytes > 0)
      limit = std::min(limit, {scenario.cluster.servers.bandwidth.value / bytes * samples, "the servers' links"});
  }
  return limit;
}

void explain(ObservationFit& fit, const std::vector<Observation>& observations, const std::vector<Prepared>& runs) {
  for (size_t i = 0; i < observations.size(); ++i) {
    const double observed = observations[i].samples_per_second;
    const std::string which =
        fmt::format("The observation at {} ({} samples/s)", observations[i].position.text(), show_number(observed));
    if (const auto [limit, cause] = physical_limit(runs[i]); observed > limit * 1.02) {
      fit.warnings.push_back(fmt::format("{} contradicts physics: {} allow at most {}. Check its units and its `set`.",
                                         which, cause, show_number(limit)));
    } else if (std::abs(fit.misfit[i]) > contradiction) {
      fit.warnings.push_back(fmt::format("{} contradicts {}: the best fit gives {} for it.", which,
                                         observations.size() > 1 ? "the others" : "the rest of the scenario",
                                         show_number(observed * std::exp(fit.misfit[i]))));
    }
  }
}

}  // namespace

ObservationFit fit_observations(const std::vector<Observation>& observations, const Preparer& preparer,
                                std::uint64_t seed) {
  if (observations.empty()) return {};
  std::vector<Prepared> runs;
  for (const Observation& observation : observations) runs.push_back(preparer.prepare(observation.scenario));
  const std::vector<Unknown> unknowns = unknowns_of(runs);

  std::map<std::pair<size_t, Vector>, double> known;
  const auto misfit = [&](size_t run, const Vector& values) {
    const Corrections corrections = corrections_at(unknowns, values);
    const Scenario& scenario = runs[run].scenario;
    // Only two numbers reach a run on one device, so most probes need no new simulation of it.
    const Vector key = is_alone(scenario)
                           ? Vector{corrections.kernel_factor(scenario, scenario.cluster.workers[0]), corrections.host}
                           : values;
    const auto [place, fresh] = known.try_emplace({run, key});
    if (fresh)
      place->second = std::log(runs[run].simulate(corrections, {.seed = seed}).samples_per_second /
                               observations[run].samples_per_second);
    return place->second;
  };
  const auto residuals = [&](const Vector& values) {
    Vector all;
    for (size_t run = 0; run < runs.size(); ++run) {
      all.push_back(softened(misfit(run, values), 2 * contradiction) / noise_of(runs[run]));
    }
    for (size_t i = 0; i < unknowns.size(); ++i) all.push_back(values[i] / unknowns[i].spread);
    return all;
  };

  // The search is local, and a slow run has two explanations: slow kernels, or a host that cannot launch them faster.
  const size_t smallest =
      std::ranges::min_element(runs, {}, [](const Prepared& run) { return run.scenario.cluster.device_count(); }) -
      runs.begin();
  const double error = unknowns[0].spread >= 0.5 ? misfit(smallest, Vector(unknowns.size())) : 0;
  const GroupTimes usual = runs[smallest].times({})[0];
  const double host =
      error + std::log(usual.compute.micro_step() / (usual.compute.host_busy + Seconds(usual.costs.step_overhead)));
  Vector start(unknowns.size());
  const bool host_is_likelier = error > 0 && std::abs(host) / unknowns[1].spread < error / unknowns[0].spread;
  const bool host_leads = error > 0 && usual.compute.launch_bound() && unknowns[0].spread < 3;
  if (host_leads || host_is_likelier) {
    start[1] = host_leads ? error : host;
  } else {
    start[0] = error;
  }
  const Vector values =
      least_squares(residuals, start, {.iterations = 12, .probe = 0.02, .tolerance = 0.02, .longest_step = 1.5})
          .parameters;

  ObservationFit fit{corrections_at(unknowns, values)};
  for (size_t run = 0; run < runs.size(); ++run) fit.misfit.push_back(misfit(run, values));
  for (size_t i = 0; i < unknowns.size(); ++i) {
    const std::string factor = show_number(std::exp(values[i]));
    if (i == 0 || std::abs(values[i]) > 0.02)
      fit.fitted.push_back({unknowns[i].key, factor + " times the default", Origin::fitted});
    if (std::abs(values[i]) > 3.5 * unknowns[i].spread) {
      fit.warnings.push_back(
          fmt::format("To match the observations, {} must take {} times the usual time. Something that the scenario "
                      "leaves out may set the pace, such as the input pipeline.",
                      unknowns[i].meaning, factor));
    }
  }
  explain(fit, observations, runs);
  return fit;
}

}  // namespace scalecast

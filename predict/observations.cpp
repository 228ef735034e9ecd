#include "predict/observations.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "core/least_squares.hpp"
#include "model/primitives.hpp"
#include "plan/traffic.hpp"

namespace scalecast {
namespace {

// Standard deviations of the logarithm of a speed: runs on a cluster repeat less well than runs on one device.
constexpr double device_noise = 0.002;
constexpr double cluster_noise = 0.007;
constexpr double drifting_noise = 0.03;  // Several asynchronous workers; bench/validate.py saw 5% in short runs.
constexpr int most_anchorings = 2;
constexpr double near_enough = 0.02;  // A rough estimate that was this near its simulation stays so as the fit goes on.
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

double noise_of(const CompiledScenario& run) {
  if (is_alone(run.scenario)) return device_noise;
  return run.program->synchronous() || run.program->worker_count() == 1 ? cluster_noise : drifting_noise;
}

double kernel_spread(const CompiledScenario& compiled) {
  // In the order of ComputeBasis.
  constexpr double spreads[] = {3, 1.5, 0.5, 0.3, 0.15, 0.1};
  const bool guessed = compiled.scenario.model->guessed() && compiled.basis() <= ComputeBasis::catalog;
  return guessed ? 3 : spreads[static_cast<int>(compiled.basis())];
}

std::vector<Unknown> unknowns_of(const std::vector<CompiledScenario>& runs) {
  const auto any = [&](auto test) {
    return std::ranges::any_of(runs, [&](const CompiledScenario& run) { return test(run.scenario); });
  };
  double spread = 0;
  std::set<std::string> devices;
  for (const CompiledScenario& run : runs) {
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
std::pair<double, std::string> physical_limit(const CompiledScenario& run) {
  const Scenario& scenario = run.scenario;
  const WorkerGroup& group = scenario.cluster.workers[0];
  std::pair<double, std::string> limit{1e300, ""};
  if (scenario.cluster.workers.size() > 1) return limit;
  const double samples = static_cast<double>(scenario.training.batch_size) * scenario.training.accumulation *
                         group.devices() / scenario.training.parallel.devices();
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

/// The logarithm of simulated over observed speed. A fit needs hundreds of these, and slopes that are free of noise. So
/// runs with servers or stragglers are estimated roughly, and shifted by how far that was from their last simulation.
class Misfits {
 public:
  Misfits(const std::vector<Observation>& observations, const std::vector<CompiledScenario>& runs,
          const std::vector<Unknown>& unknowns, std::uint64_t seed)
      : observations_(observations), runs_(runs), unknowns_(unknowns), seed_(seed), shifts_(runs.size()) {}

  double operator()(size_t run, const Vector& values) {
    const Corrections corrections = corrections_at(unknowns_, values);
    const Scenario& scenario = runs_[run].scenario;
    // Only two numbers reach a run on one device, so most probes need no new simulation of it.
    const Vector key = is_alone(scenario)
                           ? Vector{corrections.kernel_factor(scenario, scenario.cluster.workers[0]), corrections.host}
                           : values;
    const auto [place, fresh] = known_.try_emplace({run, key});
    if (fresh) place->second = simulated(run, corrections, is_rough(run) ? Effort::rough : Effort::usual);
    return place->second + shifts_[run];
  }

  /// Simulates the rough runs in full at these values. Returns the most that a misfit moved.
  double anchor_at(const Vector& values) {
    double most = 0;
    for (size_t run = 0; run < runs_.size(); ++run) {
      if (!is_rough(run)) continue;
      const double moved = simulated(run, corrections_at(unknowns_, values), Effort::usual) - (*this)(run, values);
      shifts_[run] += moved;
      most = std::max(most, std::abs(moved));
    }
    return most;
  }

 private:
  bool is_rough(size_t run) const {
    return !runs_[run].program->servers.empty() || runs_[run].scenario.training.stragglers.probability > 0;
  }

  double simulated(size_t run, const Corrections& corrections, Effort effort) const {
    return std::log(runs_[run].simulate(corrections, {.effort = effort, .seed = seed_}).samples_per_second /
                    observations_[run].samples_per_second);
  }

  const std::vector<Observation>& observations_;
  const std::vector<CompiledScenario>& runs_;
  const std::vector<Unknown>& unknowns_;
  std::uint64_t seed_;
  Vector shifts_;
  std::map<std::pair<size_t, Vector>, double> known_;
};

void explain(ObservationFit& fit, const std::vector<Observation>& observations,
             const std::vector<CompiledScenario>& runs) {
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

ObservationFit fit_observations(const std::vector<Observation>& observations, const ScenarioCompiler& compiler,
                                std::uint64_t seed) {
  if (observations.empty()) return {};
  std::vector<CompiledScenario> runs;
  for (const Observation& observation : observations) runs.push_back(compiler.compile(observation.scenario));
  const std::vector<Unknown> unknowns = unknowns_of(runs);

  Misfits misfit(observations, runs, unknowns, seed);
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
      std::ranges::min_element(runs, {},
                               [](const CompiledScenario& run) { return run.scenario.cluster.device_count(); }) -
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
  const auto refine = [&](const Vector& from, int iterations) {
    return least_squares(residuals, from,
                         {.iterations = iterations, .probe = 0.02, .tolerance = 0.02, .longest_step = 1.5})
        .parameters;
  };
  Vector values = refine(start, 12);
  double moved = 1;
  for (int round = 0; round < most_anchorings && moved > near_enough; ++round) {
    moved = misfit.anchor_at(values);
    if (moved > 0) values = refine(values, 4);
  }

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

#include "advise/predictor.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "advise/diagnosis.hpp"
#include "advise/what_if.hpp"

namespace scalecast {
namespace {

Origin origin_of(ComputeBasis basis) {
  return basis >= ComputeBasis::carried   ? Origin::measured
         : basis == ComputeBasis::catalog ? Origin::catalog
                                          : Origin::assumed;
}

std::vector<Assumption> assumptions_of(const Prepared& prepared, const ObservationFit& fit) {
  std::vector<Assumption> all;
  const auto add = [&](const Assumption& assumption) {
    const auto same = [&](const Assumption& other) {
      return other.key == assumption.key && other.value == assumption.value;
    };
    if (std::ranges::none_of(all, same)) all.push_back(assumption);
  };
  for (const auto& kernels : prepared.kernels) {
    add({"compute",
         kernels->source +
             (fit.misfit.empty() ? "" : ", corrected by " + counted(std::ssize(fit.misfit), "observation")),
         fit.misfit.empty() ? origin_of(kernels->basis) : Origin::fitted});
  }
  std::ranges::for_each(fit.fitted, add);
  std::ranges::for_each(prepared.scenario.assumptions, add);
  const Cluster& cluster = prepared.scenario.cluster;
  const auto add_price = [&](const Machines& machines, const std::string& key) {
    if (machines.price && !machines.price_date.empty()) {
      add({key,
           show_usd(*machines.price) + " an hour" + (machines.spot ? ", a rough spot price" : "") + ", as of " +
               machines.price_date,
           Origin::catalog});
    }
  };
  for (const WorkerGroup& group : cluster.workers) add_price(group, "cluster.workers.price");
  if (cluster.servers.count > 0) add_price(cluster.servers, "cluster.servers.price");
  std::ranges::stable_sort(all, {}, &Assumption::origin);
  return all;
}

}  // namespace

Predictor::Predictor(const ScenarioFile& file, std::optional<Profile> profile, SimulationOptions options)
    : file_(file),
      preparer_(std::move(profile)),
      options_(options),
      goal_(read_goal(file.document()["goal"])),
      observations_(file.observations()),
      fit_(fit_observations(observations_, preparer_, options.seed)) {}

Prepared Predictor::prepare(Scenario scenario) const {
  Prepared prepared = preparer_.prepare(std::move(scenario));
  if (prepared.basis() == ComputeBasis::none && observations_.empty()) {
    const Node& workers = file_.document().at("cluster.workers");
    (workers.is_null() ? file_.document() : workers)
        .fail(std::string(preparer_.profile() ? "the profile has no times for this model's kernels, and " : "") +
              "nothing says how fast a GPU is. Name one (cluster.workers.gpu), give an observed speed or a profile, or "
              "train on CPUs (cluster.workers.gpus: 0)");
  }
  return prepared;
}

SimulationResult Predictor::simulate(const Prepared& prepared) const {
  return prepared.simulate(fit_.corrections, {.exact = options_.exact, .seed = options_.seed});
}

double Predictor::speed_bound(const Scenario& scenario) const {
  const Prepared prepared = preparer_.prepare_times(scenario);
  const std::vector<GroupTimes> times = prepared.times(fit_.corrections);
  double speed = 0;
  for (size_t index = 0; index < times.size(); ++index) {
    const WorkerGroup& group = scenario.cluster.workers[index];
    // Jitter makes some steps shorter than usual, but never by three standard deviations on average.
    const double fastest = times[index].compute.micro_step().value * std::max(0.1, 1 - 3 * times[index].costs.jitter);
    speed += static_cast<double>(scenario.training.batch_size) * group.count * group.devices() / fastest;
  }
  // Links and servers' cores bound it too: every worker must send its dense gradients, and dedicated servers must take
  // them all and send as much back.
  double dense = 0;
  for (const Variable& variable : scenario.model->variables()) {
    if (variable.trainable && variable.sparse_lookups == 0) dense += static_cast<double>(variable.elements());
  }
  const Cluster& cluster = scenario.cluster;
  const bool dedicated = cluster.servers.count > 0 && cluster.servers.location == ServerLocation::dedicated;
  if (cluster.workers.size() > 1 || dense == 0 ||
      (!dedicated && (cluster.servers.count > 0 || cluster.worker_count() == 1)))
    return speed;
  const Cluster& measured = prepared.scenario.cluster;
  Bandwidth carried = measured.workers[0].bandwidth * cluster.worker_count();
  if (dedicated) {
    const Costs& costs = times[0].costs;
    const Bandwidth served(costs.server_rate * std::min<double>(costs.server_threads, cluster.servers.cpus) / 2);
    carried = std::min(carried, std::min(measured.servers.bandwidth, served) * cluster.servers.count);
  }
  const double samples =
      static_cast<double>(scenario.training.batch_size) * scenario.training.accumulation * cluster.workers[0].devices();
  constexpr double sampling_margin = 1.05;  // A run's measured window may catch a little more than its share.
  return std::min(
      speed, sampling_margin * samples * carried.value / (dense * element_bytes(scenario.training.wire_precision)));
}

double Predictor::one_device_speed(const Scenario& scenario) const {
  Scenario alone = scenario;
  alone.training.strategy = Strategy::single;
  alone.training.backup_workers = alone.training.steps_per_execution = 0;
  alone.cluster.servers.count = 0;
  double fastest = 0;
  for (WorkerGroup group : scenario.cluster.workers) {
    group.count = 1;
    group.gpus = std::min(group.gpus, 1);
    alone.cluster.workers = {group};
    const Prepared prepared = prepare(alone);
    const Training& t = alone.training;
    // A search asks for the same device again and again.
    const std::string key =
        fmt::format("{} {} {} {} {} {} {} {}", static_cast<const void*>(prepared.kernels[0].get()), t.framework,
                    t.accumulation, input_period(t, group).value, t.stragglers.probability * t.stragglers.delay.value,
                    t.checkpoint.interval ? checkpoint_stall(alone, prepared.costs[0]) / *t.checkpoint.interval : 0,
                    prepared.costs[0].launch, prepared.costs[0].step_overhead);
    const auto [known, fresh] = one_device_speeds_.try_emplace(key);
    if (fresh) known->second = simulate(prepared).samples_per_second;
    fastest = std::max(fastest, known->second);
  }
  return fastest;
}

Prediction Predictor::assess(Scenario scenario) const {
  const Prepared prepared = prepare(std::move(scenario));
  return assess(prepared, prepared.simulate(fit_.corrections, options_));
}

Prediction Predictor::assess(const Prepared& prepared, SimulationResult result) const {
  const Scenario& scenario = prepared.scenario;
  const bool alone = scenario.cluster.device_count() == 1 && prepared.plan.servers == 0;
  const Uncertainty uncertainty = uncertainty_of(prepared, result, observations_, fit_);
  Prediction prediction{.scenario = scenario,
                        .samples_per_second = result.samples_per_second,
                        .low = result.samples_per_second / uncertainty.factor(),
                        .high = result.samples_per_second * uncertainty.factor(),
                        .uncertainty = uncertainty,
                        .steps_per_second = result.updates_per_second,
                        .step = result.step,
                        .one_device_samples_per_second = alone ? result.samples_per_second : one_device_speed(scenario),
                        .critical_path = std::move(result.critical_path),
                        .payload_per_step = prepared.plan.payload_per_step(),
                        .memory = device_memory(scenario),
                        .assumptions = assumptions_of(prepared, fit_),
                        .warnings = fit_.warnings,
                        .shortcuts = std::move(result.shortcuts),
                        .trace = std::move(result.trace)};
  diagnose(prediction, prepared.plan, prepared.times(fit_.corrections)[0], preparer_.profile());
  if (goal_.samples) {
    prediction.finish = finish_of(goal_, scenario, prediction.samples_per_second, uncertainty.total());
    const std::vector<Assumption> costs = finish_assumptions(goal_, scenario);
    prediction.assumptions.insert(prediction.assumptions.end(), costs.begin(), costs.end());
  }
  return prediction;
}

Prediction Predictor::predict(const Settings& changes) const {
  Prediction prediction = assess(file_.resolve(changes));
  for (Advice& idea : ideas_for(prediction)) {
    idea.set.insert(idea.set.begin(), changes.begin(), changes.end());
    try {
      const Scenario changed = file_.resolve(idea.set);
      if (prediction.memory.fits() && !device_memory(changed).fits()) continue;
      idea.text += side_effects(prediction.scenario, changed);
      idea.samples_per_second = samples_per_second(changed);
    } catch (const InputError&) {
      continue;  // The idea does not apply to this scenario.
    }
    const bool gains = idea.samples_per_second > prediction.samples_per_second * 1.02;
    (gains ? prediction.advice : prediction.no_gain).push_back(std::move(idea));
  }
  std::ranges::stable_sort(prediction.advice, std::greater(), &Advice::samples_per_second);
  return prediction;
}

}  // namespace scalecast

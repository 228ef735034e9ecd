// Under fair sharing, a worker that arrives at a random moment gets 1 - u of a resource that the others use the share u
// of (Schweitzer's mean-value approximation). Workers with steady steps arrive more evenly than at random, which the
// exponent on u expresses. It is set against --exact, not against measurements.

#include <cmath>

#include "sim/drivers.hpp"
#include "sim/stragglers.hpp"

namespace scalecast {
namespace {

constexpr double evenness = 1.15;
constexpr double slight_wait = 0.05;

/// The share of a resource that a worker gets when others use the share `others` of it. The wait for a resource with
/// room for several is Sakasegawa's (1977).
double share_left(double others, double room) {
  const double crowded = std::min(1 - 1e-7, std::pow(others, evenness));
  const double wait = std::pow(crowded, std::sqrt(2 * (room + 1)) - 1) / (room * (1 - crowded));
  // A slight wait must not cap the worker's bursts at its mean rate.
  const double capped = 1 / (room * (1 + wait));
  return std::lerp(1 - crowded, std::min(1 - crowded, capped), std::min(1.0, wait / slight_wait));
}

class AmongOthers {
 public:
  AmongOthers(const Simulation& simulation, Runner& runner)
      : simulation_(simulation),
        groups_(simulation.scenario.cluster.workers),
        runner_(runner),
        resources_(runner.platform.resources()),
        use_(groups_.size()),
        steps_(groups_.size()) {
    runner_.on_step_end = [this](Worker&, Moment moment) { last_ = moment; };
    for (int group = 0; group < std::ssize(groups_); ++group)
      stalls_.push_back(mean_straggler_stall(simulation.scenario, groups_[group], runner.device_seconds(group)));
  }

  SteadyState run() {
    for (size_t group = 0; group < groups_.size(); ++group) measure_alone(group);
    // Each group's step is `stretch` times its share of the pace. The shares come from the last simulation.
    std::vector<double> shape = steps_;
    for (int round = 0; round < (groups_.size() > 1 ? 4 : 1); ++round) {
      const double stretch = solve(shape);
      const std::vector<double> simulated = steps_;
      const double scale = stretch * pace(simulated) / pace(shape);
      for (size_t group = 0; group < groups_.size(); ++group) shape[group] = simulated[group] * scale;
    }
    SteadyState state{{}, std::move(path_), runner_.workers[0].bytes};
    for (const double step : shape) state.steps_per_second.push_back(1 / step);
    // What a full resource or an empty input pipeline holds back is time spent waiting for it.
    if (shape[0] > steps_[0] * 1.001) {
      state.critical_path.push_back(
          {runner_.platform.named(resources_[fullest(shape).second].cause), Seconds(shape[0] - steps_[0])});
    }
    return state;
  }

 private:
  double pace(const std::vector<double>& steps) const {
    double total = 0;
    for (size_t group = 0; group < groups_.size(); ++group) total += groups_[group].count / steps[group];
    return total;
  }

  double utilisation(size_t resource, const std::vector<double>& steps) const {
    double total = 0;
    for (size_t group = 0; group < groups_.size(); ++group) {
      total += (use_[group][resource].own * (resources_[resource].shared ? groups_[group].count : 0) +
                use_[group][resource].beside * groups_[group].count) /
               steps[group];
    }
    return total;
  }

  std::pair<double, size_t> fullest(const std::vector<double>& steps) const {
    std::pair<double, size_t> most{0, 0};
    for (size_t resource = 0; resource < resources_.size(); ++resource)
      most = std::max(most, {utilisation(resource, steps), resource});
    return most;
  }

  void run_step(size_t group) {
    const Training& training = simulation_.scenario.training;
    Lateness late = runner_.lateness(static_cast<int>(group), 0.5);
    late.stall += stalls_[group];
    const double start = runner_.platform.now();
    if (simulation_.options.trace) std::erase_if(runner_.trace, [&](const TraceEvent&) { return group == 0; });
    runner_.tracing = simulation_.options.trace;
    runner_.start_step(runner_.workers[group], late, last_);
    runner_.platform.run();
    if (runner_.workers[group].unfinished > 0) throw RunError("the simulation stopped with tasks still waiting");
    const double worked = runner_.platform.time_of(last_) - start;
    steps_[group] = std::max({worked, input_period(training, groups_[group]).value, 1e-9});
    if (group > 0) return;
    path_ = runner_.platform.critical_path(last_, start);
    if (steps_[0] > worked)
      path_.push_back({{BottleneckKind::input, "the input pipeline"}, Seconds(steps_[0] - worked)});
  }

  void measure_alone(size_t group) {
    for (Platform::Resource& resource : resources_) resource.load = resource.busy = 0;
    run_step(group);
    for (const Platform::Resource& resource : resources_) {
      const double own = resource.load / resource.capacity;
      use_[group].push_back({own, 0, own > 0 ? std::max(1.0, resource.busy / own) : 1});
    }
    for (const auto& [resource, load] : runner_.servers.load_of_colocation()) {
      use_[group][resource].beside += load / resources_[resource].capacity;
    }
  }

  /// Simulates each group among others whose steps are `stretch` times `shape`. Returns the stretch that results.
  double respond(std::vector<double> shape, double stretch) {
    const double base = pace(shape);
    for (double& step : shape) step *= stretch;
    for (size_t group = 0; group < groups_.size(); ++group) {
      for (size_t resource = 0; resource < resources_.size(); ++resource) {
        const double own = resources_[resource].shared ? use_[group][resource].own / shape[group] : 0;
        const double others = std::clamp(utilisation(resource, shape) - own, 0.0, 1.0);
        runner_.platform.leave_available(static_cast<int>(resource), share_left(others, use_[group][resource].room));
      }
      run_step(group);
    }
    return base / pace(steps_);
  }

  /// More stretch leaves more capacity, so the response falls, and the fixed point is found by false position.
  double solve(const std::vector<double>& shape) {
    double low = std::max(fullest(shape).first, groups_.size() > 1 ? 0.5 : 1.0);
    if (simulation_.groups[0].costs.drift <= 1) return std::max(low, 1.0);  // Ideal workers interleave perfectly.
    double low_gap = std::log(respond(shape, low) / low);
    if (low_gap < 1e-3) return low * std::exp(std::max(0.0, low_gap));
    double high = low * std::exp(low_gap);
    double high_gap = std::log(respond(shape, high) / high);
    for (int iteration = 0; iteration < 12; ++iteration) {
      const double guess = low + (high - low) * low_gap / (low_gap - high_gap);
      const double gap = std::log(respond(shape, guess) / guess);
      if (std::abs(gap) < 1e-3 || high - low < 1e-3 * low) return guess;
      (gap > 0 ? high_gap : low_gap) /= iteration > 0 ? 2 : 1;  // The Illinois rule, so that neither end sticks.
      (gap > 0 ? low : high) = guess;
      (gap > 0 ? low_gap : high_gap) = gap;
    }
    return (low + high) / 2;
  }

  /// Seconds of a resource for one step: the worker's own work, and what it adds as a colocated server's neighbour.
  struct Use {
    double own = 0, beside = 0;
    double room = 1;  ///< For so many workers at once, since other limits hold each below its full rate.
  };

  const Simulation& simulation_;
  const std::vector<WorkerGroup>& groups_;
  Runner& runner_;
  std::vector<Platform::Resource>& resources_;
  std::vector<std::vector<Use>> use_;
  std::vector<double> steps_, stalls_;
  std::vector<Delay> path_;
  Moment last_ = 0;
};

}  // namespace

SteadyState run_among_others(const Simulation& simulation, Runner& runner) {
  return AmongOthers(simulation, runner).run();
}

}  // namespace scalecast

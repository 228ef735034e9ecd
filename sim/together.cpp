#include <cmath>
#include <numeric>
#include <optional>
#include <random>

#include "core/progress.hpp"
#include "sim/drivers.hpp"
#include "sim/stragglers.hpp"

namespace scalecast {
namespace {

constexpr int traced_steps = 4;

/// How many steps are run at most, and at least before they may be called settled.
struct Effort {
  int least, most;
};

/// The least time between two asynchronous workers' steps that the busiest server's link allows.
double turn_of(const Simulation& simulation) {
  const Cluster& cluster = simulation.scenario.cluster;
  std::vector<Bytes> load(simulation.plan.servers);
  for (const Piece& piece : simulation.plan.pieces) load[piece.server] += piece.values + piece.ids;
  const double remote = cluster.servers.location == ServerLocation::dedicated ? 1 : 1 - 1.0 / cluster.worker_count();
  return (std::ranges::max(load) * remote / cluster.servers.bandwidth).value;
}

Effort effort_for(const Simulation& simulation, const Runner& runner) {
  const Training& training = simulation.scenario.training;
  if (runner.layout.mode == Layout::Mode::in_step) {
    if (training.input_rate || training.input_rate_per_cpu || training.backup_workers > 0) return {3, 12};
    // Without servers, nothing carries over from one step to the next. With them, only the first step differs.
    return simulation.plan.servers > 0 ? Effort{2, 2} : Effort{1, 1};
  }
  const double budget = simulation.options.exact ? 4e5 : 2e4;  // Jobs.
  const int affordable = static_cast<int>(budget / static_cast<double>(runner.jobs.all.size() * runner.workers.size()));
  if (training.stragglers.probability > 0)
    return {std::clamp(affordable, 100, 2000), std::clamp(affordable, 100, 2000)};
  if (simulation.plan.synchronous() && training.backup_workers == 0)
    return {std::clamp(affordable, 3, 9), std::clamp(affordable, 3, 60)};
  if (simulation.groups[0].costs.drift <= 1 && simulation.groups[0].costs.jitter == 0) return {24, 24};
  const int most = std::clamp(affordable, 40, 2000);
  // Workers can stay out of each other's way for a long while, so the more that meeting costs, the longer they run.
  const double turn = turn_of(simulation);
  const double at_stake = turn * (simulation.plan.workers - 1) / (runner.device_seconds(0) + turn);
  const double wanted = simulation.options.exact ? most : 1e4 * at_stake * at_stake;
  return {static_cast<int>(std::clamp<double>(wanted, 20, most)), most};
}

class Together {
 public:
  Together(const Simulation& simulation, Runner& runner)
      : simulation_(simulation),
        runner_(runner),
        effort_(effort_for(simulation, runner)),
        random_(simulation.options.seed + 1),
        ends_(runner.workers.size()),
        places_(runner.workers.size()) {
    if (simulation.options.progress) progress_.emplace("simulating");
    if (simulation.options.trace && effort_.most == 1) effort_ = {2, 2};
  }

  SteadyState run() {
    const bool paced_by_servers =
        simulation_.plan.servers > 0 && simulation_.plan.synchronous() && !simulation_.plan.pieces.empty();
    runner_.tracing = simulation_.options.trace;
    runner_.servers.on_update = [this](Count, Moment moment) { end_round(moment); };
    runner_.on_step_end = [&](Worker& worker, Moment moment) {
      bytes_ = worker.bytes;
      ends_[worker.index].push_back(runner_.platform.now());
      const size_t done = ends_[worker.index].size();
      if (worker.index == 0) first_workers_last_ = moment;
      if (finished_.size() < done) finished_.push_back(0);
      if (++finished_[done - 1] == runner_.workers.size() && !paced_by_servers) end_round(moment);
      if (!over_) begin_in_turn(worker, moment);
    };
    for (Worker& worker : runner_.workers) {
      runner_.platform.wait(head_start(worker), 0, 0,
                            [this, &worker](Moment moment) { begin_in_turn(worker, moment); });
    }
    runner_.platform.run();
    if (!over_) throw RunError("the simulation stopped with tasks still waiting");
    return result();
  }

 private:
  bool drifting() const { return !simulation_.plan.synchronous() && runner_.layout.mode == Layout::Mode::each_worker; }

  /// Ideal asynchronous workers start evenly spread over a step. Others start closer, because a shared link parts
  /// them much sooner than jitter would bring them together.
  double head_start(const Worker& worker) const {
    if (!drifting()) return 0;
    const double even =
        std::max(turn_, (runner_.device_seconds(worker.of.group) + 2 * turn_) / simulation_.plan.workers);
    return worker.index * even / (simulation_.groups[0].costs.drift > 1 ? 3 : 1);
  }

  /// Without drift nothing would part two workers that have met, so ideal workers wait for their turn.
  void begin_in_turn(Worker& worker, Moment moment) {
    if (!drifting() || simulation_.groups[0].costs.drift > 1) return begin(worker, moment);
    last_turn_ = std::max(runner_.platform.now(), last_turn_ + turn_);
    const int busiest = runner_.layout.servers[0].servers[0];
    const int cause = runner_.platform.cause(
        {BottleneckKind::server_network, "server " + std::to_string(busiest) + "'s link", busiest});
    runner_.platform.wait_until(last_turn_, moment, cause, [this, &worker](Moment at) { begin(worker, at); });
  }

  /// In every step, the workers of a group share out the expected order statistics anew: as random as independent
  /// draws, but with no noise in the slowest.
  double draw_rank(const Worker& worker) {
    if (runner_.layout.mode == Layout::Mode::in_step) return worker.of.rank;
    const int count = simulation_.scenario.cluster.workers[worker.of.group].count;
    const int first = worker.index - static_cast<int>(std::count_if(
                                         runner_.workers.begin(), runner_.workers.begin() + worker.index,
                                         [&](const Worker& other) { return other.of.group == worker.of.group; }));
    if (places_[worker.index].size() <= ends_[worker.index].size()) {
      std::vector<int> order(count);
      std::iota(order.begin(), order.end(), 0);
      for (int i = count - 1; i > 0; --i) std::swap(order[i], order[random_() % (i + 1)]);
      for (int i = 0; i < count; ++i) places_[first + i].push_back(order[i]);
    }
    return expected_rank(places_[worker.index][ends_[worker.index].size()], count);
  }

  void begin(Worker& worker, Moment moment) {
    const Scenario& scenario = simulation_.scenario;
    const Stragglers& stragglers = scenario.training.stragglers;
    Lateness late = runner_.lateness(worker.of.group, draw_rank(worker));
    if (drifting()) late.stall = runner_.lateness(worker.of.group, 0.5).stall;
    if (runner_.layout.mode == Layout::Mode::each_worker) {
      const double chance = straggling_chance(stragglers, scenario.cluster.workers[worker.of.group].devices());
      if (static_cast<double>(random_() >> 11) * 0x1p-53 < chance) late.stall += stragglers.delay.value;
    } else if (worker.of.is_last) {
      late.stall += mean_straggler_stall(scenario, scenario.cluster.workers[worker.of.group],
                                         runner_.device_seconds(worker.of.group));
    }
    worker.luck = random_();
    runner_.start_step(worker, late, moment);
  }

  /// The first quarter of the run is its warm-up.
  size_t warm_up() const { return rounds_.size() < 3 ? 0 : std::max<size_t>(1, (rounds_.size() - 1) / 4); }

  double period(size_t from, size_t to) const {
    return (runner_.platform.time_of(rounds_[to]) - runner_.platform.time_of(rounds_[from])) /
           static_cast<double>(to - from);
  }

  void end_round(Moment moment) {
    if (over_) return;
    rounds_.push_back(moment);
    const size_t last = rounds_.size() - 1;
    if (progress_) progress_->update(static_cast<double>(last), effort_.most);
    if (last >= traced_steps) runner_.tracing = false;
    const size_t middle = (warm_up() + last) / 2;
    const bool settled = last >= 3 && last >= effort_.least &&
                         std::abs(period(warm_up(), middle) / period(middle, last) - 1) < (drifting() ? 5e-4 : 2e-3);
    over_ = settled || last >= effort_.most;
    if (over_) runner_.stop();
  }

  SteadyState result() const {
    const size_t groups = simulation_.groups.size();
    const double since = runner_.platform.time_of(rounds_[warm_up()]);
    SteadyState state{std::vector(groups, 1 / period(warm_up(), rounds_.size() - 1)),
                      runner_.platform.critical_path(drifting() ? first_workers_last_ : rounds_.back(), since), bytes_};
    if (!drifting()) return state;
    state.steps_per_second.assign(groups, 0);
    for (const Worker& worker : runner_.workers) {
      const std::vector<double>& ends = ends_[worker.index];
      const auto first = std::min(std::ranges::lower_bound(ends, since), ends.end() - 2);
      const int count = simulation_.scenario.cluster.workers[worker.of.group].count;
      state.steps_per_second[worker.of.group] +=
          static_cast<double>(ends.end() - first - 1) / (ends.back() - *first) / count;
    }
    return state;
  }

  const Simulation& simulation_;
  Runner& runner_;
  Effort effort_;
  std::mt19937_64 random_;
  std::optional<Progress> progress_;
  std::vector<std::vector<double>> ends_;  ///< Of each worker's steps.
  std::vector<std::vector<int>> places_;   ///< Each worker's place among its group, by step.
  std::vector<size_t> finished_;           ///< Workers that have done so many steps.
  std::vector<Moment> rounds_ = {0};       ///< When all had done one more.
  Moment first_workers_last_ = 0;
  double bytes_ = 0;
  double turn_ = drifting() ? turn_of(simulation_) : 0;
  double last_turn_ = -turn_;
  bool over_ = false;
};

}  // namespace

SteadyState run_together(const Simulation& simulation, Runner& runner) { return Together(simulation, runner).run(); }

}  // namespace scalecast

#include "sim/runner.hpp"

#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

#include "core/statistics.hpp"

namespace scalecast {
namespace {

constexpr int device_lane = 0;
constexpr int collective_lane = 1;
// A stall needs time to happen in: steps much shorter than this meet proportionally less of the host's noise.
constexpr double noise_period = 0.05;

}  // namespace

Runner::Runner(const Simulation& simulation, Layout folded)
    : layout(std::move(folded)),
      jobs(make_jobs(simulation, layout)),
      servers(simulation, layout, jobs, platform),
      simulation_(simulation),
      collectives_(simulation, layout, platform),
      input_cause_(platform.cause({BottleneckKind::input, "the input pipeline"})),
      host_cause_(platform.cause({BottleneckKind::launch, "the framework's work on the host"})),
      late_cause_(platform.cause({BottleneckKind::stragglers, "the slowest device of each step"})),
      exchange_cause_(platform.cause({BottleneckKind::interconnect, "kernels slowed by the exchange beside them"})) {
  for (size_t group = 0; group < simulation.groups.size(); ++group) {
    const WorkerGroup& machines = simulation.scenario.cluster.workers[group];
    const std::string device = machines.gpus == 0 ? "the CPUs" : machines.gpu ? "the " + machines.gpu->name : "the GPU";
    compute_causes_.push_back(simulation.groups[group].compute.launch_bound()
                                  ? platform.cause({BottleneckKind::launch, "the host thread that launches kernels"})
                                  : platform.cause({BottleneckKind::compute, device}));
    std::vector<double>& times = durations_.emplace_back();
    for (const Job& job : jobs.all) times.push_back(duration(static_cast<int>(group), job));
  }
  for (const WorkerClass& members : layout.workers) workers.push_back({static_cast<int>(workers.size()), members});
  platform.seal();
}

double Runner::duration(int group, const Job& job) const {
  const ComputeTimes& times = simulation_.groups[group].compute;
  const Costs& costs = simulation_.groups[group].costs;
  const StepPlan& plan = simulation_.plan;
  const int devices = simulation_.scenario.cluster.device_count();
  const Task& task = *job.task;
  switch (task.kind) {
    case TaskKind::input: {
      const double hooks =
          plan.servers == 0 && devices > 1 ? costs.sync_overhead * static_cast<double>(plan.pieces.size()) : 0;
      return costs.step_overhead + hooks;
    }
    case TaskKind::forward: return times.range(Pass::forward, job.first_operator, job.end_operator).value;
    case TaskKind::backward: return times.range(Pass::backward, job.first_operator, job.end_operator).value;
    case TaskKind::accumulate: return (times.micro_step().value + costs.step_overhead) * task.repeats;
    // Each pass is simulated as a step of its own, with its share of the one update.
    case TaskKind::update: return times.update.value / (plan.sharded_state ? devices : 1) / plan.passes;
    default: return 0;
  }
}

double Runner::device_seconds(int group) const {
  return std::accumulate(durations_[group].begin(), durations_[group].end(), 0.0);
}

Lateness Runner::lateness(int group, double rank) const {
  const Costs& costs = simulation_.groups[group].costs;
  const double slowest_device = std::pow(rank, 1.0 / simulation_.scenario.cluster.workers[group].devices());
  const double step = device_seconds(group);
  // Stalls are exponential. The usual one is part of every measured step, so only the excess over the median counts.
  const double excess = std::max(0.0, -std::log1p(-slowest_device) - std::numbers::ln2);
  return {std::max(0.1, 1 + costs.jitter * normal_quantile(slowest_device)),
          costs.host_noise * excess * step / (step + noise_period)};
}

void Runner::start_step(Worker& worker, Lateness late, Moment from) {
  worker.step = std::max(worker.step + 1, servers.updates());
  worker.late = late;
  worker.bytes = 0;
  worker.unfinished = static_cast<int>(jobs.all.size());
  worker.waits.clear();
  for (const Job& job : jobs.all) worker.waits.push_back(job.waits + 1);
  worker.lane_next.assign(jobs.lanes.size(), 0);
  worker.lane_busy.assign(jobs.lanes.size(), false);
  worker.started.resize(jobs.all.size());
  for (size_t job = 0; job < jobs.all.size(); ++job) release(worker, static_cast<int>(job), from);
}

void Runner::release(Worker& worker, int job, Moment moment) {
  if (--worker.waits[job] > 0) return;
  const Job& what = jobs.all[job];
  const auto ready = [this, &worker, job](Moment at) {
    worker.waits[job] = -1;
    start_next(worker, jobs.all[job].lane, at);
  };
  if (what.kind() == TaskKind::pull) return servers.admit(worker, what, moment, ready);
  ready(moment);
}

void Runner::start_next(Worker& worker, int lane, Moment moment) {
  if (stopped_ || worker.lane_busy[lane] || worker.lane_next[lane] == jobs.lanes[lane].size()) return;
  const int job = jobs.lanes[lane][worker.lane_next[lane]];
  if (!worker.is_ready(job)) return;
  worker.lane_busy[lane] = true;
  if (lane == collective_lane) {
    if (++waiting_for_collective_ == workers.size()) start_collective(moment);
    return;
  }
  ++worker.lane_next[lane];
  worker.started[job] = platform.now();
  if (lane != device_lane) {
    return servers.transfer(
        worker, job, moment, [this, &worker, job](Moment at) { free_lane(worker, job, at); },
        [this, &worker, job](Moment at) { finish(worker, job, at); });
  }
  const Then done = [this, &worker, job](Moment at) {
    free_lane(worker, job, at);
    finish(worker, job, at);
  };
  const TaskKind kind = jobs.all[job].kind();
  if (kind == TaskKind::dispatch) return servers.dispatch(worker, moment, done);
  if (kind != TaskKind::input) return run_kernels(worker, job, moment, done);
  take_batch(worker, moment, [this, &worker, job, done](Moment at) {
    platform.wait(durations_[worker.of.group][job], at, host_cause_, done);
  });
}

void Runner::take_batch(Worker& worker, Moment from, Then then) {
  const Scenario& scenario = simulation_.scenario;
  const double period =
      input_period(scenario.training, scenario.cluster.workers[worker.of.group]).value / simulation_.plan.passes;
  if (period == 0 || layout.mode == Layout::Mode::among_others) return then(from);
  // The pipeline works ahead by a batch, so one late step does not delay the next.
  worker.last_batch = std::max(worker.last_batch + period, platform.now() - period);
  if (worker.step == 0) worker.last_batch = platform.now();
  platform.wait_until(worker.last_batch, from, input_cause_, std::move(then));
}

void Runner::run_kernels(Worker& worker, int job, Moment from, Then then) {
  const double usual = durations_[worker.of.group][job];
  const double now = platform.now();
  const double end = now + usual * worker.late.factor + std::exchange(worker.late.stall, 0);
  const Moment computed = platform.extend(from, compute_causes_[worker.of.group], std::min(end, now + usual));
  platform.wait_until(end, computed, late_cause_,
                      [this, &worker, before = worker.exchanging.total(now), then = std::move(then)](Moment at) {
                        make_up_for_exchanges(worker, before, at, then);
                      });
}

void Runner::make_up_for_exchanges(Worker& worker, double exchanging_before, Moment from, Then then) {
  const double exchanging = worker.exchanging.total(platform.now());
  const double lost = (exchanging - exchanging_before) * simulation_.groups[worker.of.group].costs.overlap_cost;
  if (lost <= 0 || simulation_.scenario.cluster.workers[worker.of.group].gpus == 0) return then(from);
  // The time made up is itself slowed, until what is left no longer matters.
  constexpr double small = 1e-4;
  platform.wait(lost, from, exchange_cause_,
                lost < small ? std::move(then) : Then([this, &worker, exchanging, then](Moment at) {
                  make_up_for_exchanges(worker, exchanging, at, then);
                }));
}

void Runner::start_collective(Moment moment) {
  waiting_for_collective_ = 0;
  const std::vector<int>& lane = jobs.lanes[collective_lane];
  const size_t first = workers[0].lane_next[collective_lane];
  const TaskKind kind = jobs.all[lane[first]].kind();
  double bytes = jobs.all[lane[first]].bytes();
  size_t end = first + 1;
  for (; kind == TaskKind::all_reduce && end < lane.size(); bytes += jobs.all[lane[end++]].bytes()) {
    const Job& next = jobs.all[lane[end]];
    if (next.kind() != kind || bytes + next.bytes() > simulation_.plan.fuse_up_to.value) break;
    if (!std::ranges::all_of(workers, [&](const Worker& worker) { return worker.is_ready(lane[end]); })) break;
  }
  const double sent = collectives_.run(kind, bytes, moment, [this, &lane, first, end](Moment at) {
    for (Worker& worker : workers) worker.exchanging.stop(platform.now());
    for (Worker& worker : workers) {
      free_lane(worker, lane[first], at);
      for (size_t index = first; index < end; ++index) finish(worker, lane[index], at);
    }
  });
  for (Worker& worker : workers) {
    worker.lane_next[collective_lane] = end;
    worker.started[lane[first]] = platform.now();
    worker.bytes += sent;
    worker.exchanging.start(platform.now());
  }
}

void Runner::free_lane(Worker& worker, int job, Moment moment) {
  const Job& what = jobs.all[job];
  if (tracing && platform.now() > worker.started[job]) {
    Task named = {.kind = what.kind(), .lane = what.lane};
    if (what.server_class >= 0) named.server = layout.servers[what.server_class].servers[0];
    const std::string others = worker.of.count > 1 ? " and " + std::to_string(worker.of.count - 1) + " alike" : "";
    trace.push_back({"worker " + std::to_string(worker.of.machine) + others, lane_name(named), name_of(what.kind()),
                     static_cast<int>(worker.step), Seconds(worker.started[job]), Seconds(platform.now())});
  }
  worker.lane_busy[what.lane] = false;
  start_next(worker, what.lane, moment);
}

void Runner::finish(Worker& worker, int job, Moment moment) {
  for (const int next : jobs.all[job].next) release(worker, next, moment);
  if (--worker.unfinished == 0 && !stopped_) on_step_end(worker, moment);
}

}  // namespace scalecast

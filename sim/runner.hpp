#pragma once

#include <functional>
#include <vector>

#include "sim/collectives.hpp"
#include "sim/server_side.hpp"

namespace scalecast {

/// Executes the jobs of a step for each class of workers. Whoever drives it starts the steps and says when to stop.
class Runner {
 public:
  Runner(const Simulation& simulation, Layout folded);

  const Layout layout;
  const Jobs jobs;
  Platform platform;
  ServerSide servers;
  std::vector<Worker> workers;
  Trace trace;
  bool tracing = false;
  std::function<void(Worker&, Moment)> on_step_end;

  void start_step(Worker& worker, Lateness late, Moment from);
  /// Starts no more jobs, so that the simulation runs dry.
  void stop() { stopped_ = true; }

  /// For a worker that is slower than the share `rank` of machines, each of which waits for its slowest device.
  Lateness lateness(int group, double rank) const;
  /// The time of a step's work on the device's lane.
  double device_seconds(int group) const;

 private:
  void release(Worker& worker, int job, Moment moment);
  void start_next(Worker& worker, int lane, Moment moment);
  void finish(Worker& worker, int job, Moment moment);
  void free_lane(Worker& worker, int job, Moment moment);
  void take_batch(Worker& worker, Moment from, Then then);
  void run_kernels(Worker& worker, int job, Moment from, Then then);
  void make_up_for_exchanges(Worker& worker, double exchanging_before, Moment from, Then then);
  void start_collective(Moment moment);
  double duration(int group, const Job& job) const;

  const Simulation& simulation_;
  CollectiveSide collectives_;
  std::vector<std::vector<double>> durations_;  ///< By group and job.
  std::vector<int> compute_causes_;             ///< By group.
  int input_cause_, host_cause_, late_cause_, exchange_cause_;
  size_t waiting_for_collective_ = 0;
  bool stopped_ = false;
};

}  // namespace scalecast

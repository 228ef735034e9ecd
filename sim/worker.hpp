#pragma once

#include <algorithm>
#include <vector>

#include "sim/jobs.hpp"
#include "sim/platform.hpp"

namespace scalecast {

/// Something of one worker's that serves in order of arrival.
struct Queue {
  Moment last = 0;

  /// The moment at which work that arrives at `from` is done.
  Moment serve(Platform& platform, Moment from, int blamed, double duration) {
    if (platform.time_of(last) > platform.time_of(from)) from = last;
    return last = platform.extend(from, blamed, platform.time_of(from) + duration);
  }
};

/// How long a GPU has spent exchanging data, which slows its kernels.
class BusyClock {
 public:
  void start(double now) {
    if (depth_++ == 0) since_ = now;
  }
  void stop(double now) {
    if (--depth_ == 0) total_ += now - since_;
  }
  double total(double now) const { return total_ + (depth_ > 0 ? now - since_ : 0); }

 private:
  int depth_ = 0;
  double since_ = 0, total_ = 0;
};

/// How much slower than usual a worker is in this step.
struct Lateness {
  double factor = 1;
  double stall = 0;
};

/// The running state of one class of workers.
struct Worker {
  int index = 0;
  WorkerClass of;
  Count step = -1;
  int unfinished = 0;
  std::vector<int> waits;         ///< By job; -1 once it is ready.
  std::vector<size_t> lane_next;  ///< By lane.
  std::vector<bool> lane_busy;
  std::vector<double> started;  ///< By job, for the trace.
  Lateness late;
  std::uint64_t luck = 0;  ///< Random bits that decide its share of busy links in this step.
  double last_batch = -1e30;
  double bytes = 0;  ///< Sent and received in this step.
  BusyClock exchanging;

  bool is_ready(int job) const { return waits[job] < 0; }
};

}  // namespace scalecast

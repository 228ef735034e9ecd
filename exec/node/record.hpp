#pragma once

#include <limits>
#include <mutex>
#include <vector>

#include "core/progress.hpp"
#include "model/operation.hpp"

namespace scalecast {

// Times here count from the chief's signal to start.

struct StepRecord {
  Count step = 0;
  Seconds end;
  double loss = std::numeric_limits<double>::quiet_NaN();
};

/// A task of a worker's plan, as that worker or the server that answered it saw it.
struct TaskRecord {
  int rank = 0, worker = 0, task = 0, step = 0;
  Seconds start, end;
};

/// What one node did.
struct NodeRecord {
  std::vector<StepRecord> steps;
  std::vector<TaskRecord> tasks;
  Bytes payload;  ///< A worker's, as StepPlan::payload_per_step counts it.
  Seconds cpu;
};

/// Any thread may add to it.
class TaskLog {
 public:
  static constexpr size_t limit = 100'000;  ///< Later tasks are left out.

  TaskLog(int rank, bool enabled) : rank_(rank), enabled_(enabled) {}

  Seconds now() const { return steady_now() - origin_; }

  /// The task ends now.
  void add(int worker, int task, Count step, Seconds start) {
    if (!enabled_) return;
    const TaskRecord record{rank_, worker, task, static_cast<int>(step), start, now()};
    const std::lock_guard lock(mutex_);
    if (tasks_.size() < limit) tasks_.push_back(record);
  }

  std::vector<TaskRecord> take() { return std::move(tasks_); }

 private:
  int rank_;
  bool enabled_;
  Seconds origin_ = steady_now();
  std::mutex mutex_;
  std::vector<TaskRecord> tasks_;
};

}  // namespace scalecast

#pragma once

#include <condition_variable>
#include <functional>

#include "exec/node/watch.hpp"
#include "plan/step_plan.hpp"

namespace scalecast {

/// Runs the tasks of a plan in the order that it demands: lane 0 on the caller's thread, each other on its own.
class Lanes {
 public:
  Lanes(const StepPlan& plan, Watch& watch, std::function<void(int task)> perform);
  ~Lanes();

  /// Returns when every task has run once more.
  void run_step();

 private:
  void serve(int lane);
  void run_tasks(int lane, Count round);

  const StepPlan& plan_;
  std::function<void(int)> perform_;
  std::vector<std::vector<int>> tasks_of_lane_;

  std::mutex mutex_;
  Count round_ = 0;
  bool closing_ = false;
  std::condition_variable started_;
  std::vector<Count> done_in_round_;  ///< By task.
  std::vector<std::condition_variable> done_;
  std::vector<std::jthread> threads_;
};

}  // namespace scalecast

#include "exec/node/lanes.hpp"

namespace scalecast {

Lanes::Lanes(const StepPlan& plan, Watch& watch, std::function<void(int)> perform)
    : plan_(plan),
      perform_(std::move(perform)),
      tasks_of_lane_(plan.lanes),
      done_in_round_(plan.tasks.size()),
      done_(plan.tasks.size()) {
  for (int task = 0; task < std::ssize(plan.tasks); ++task) tasks_of_lane_[plan.tasks[task].lane].push_back(task);
  watch.guard([&] {
    for (int lane = 1; lane < plan.lanes; ++lane) {
      if (!tasks_of_lane_[lane].empty())
        threads_.emplace_back([this, &watch, lane] { watch.guard([&] { serve(lane); }); });
    }
  });
}

Lanes::~Lanes() {
  const std::lock_guard lock(mutex_);
  closing_ = true;
  started_.notify_all();
}

void Lanes::run_step() {
  std::unique_lock lock(mutex_);
  const Count round = ++round_;
  lock.unlock();
  started_.notify_all();
  run_tasks(0, round);
  lock.lock();
  for (const std::vector<int>& tasks : tasks_of_lane_) {
    if (!tasks.empty()) done_[tasks.back()].wait(lock, [&] { return done_in_round_[tasks.back()] == round; });
  }
}

void Lanes::serve(int lane) {
  for (Count round = 1;; ++round) {
    {
      std::unique_lock lock(mutex_);
      started_.wait(lock, [&] { return round_ == round || closing_; });
      if (closing_) return;
    }
    run_tasks(lane, round);
  }
}

void Lanes::run_tasks(int lane, Count round) {
  for (const int task : tasks_of_lane_[lane]) {
    std::unique_lock lock(mutex_);
    for (const int earlier : plan_.tasks[task].after) {
      done_[earlier].wait(lock, [&] { return done_in_round_[earlier] == round; });
    }
    lock.unlock();
    perform_(task);
    lock.lock();
    done_in_round_[task] = round;
    lock.unlock();
    done_[task].notify_all();
  }
}

}  // namespace scalecast

#include "sim/stragglers.hpp"

#include <algorithm>
#include <cmath>
#include <random>

namespace scalecast {
namespace {

/// Who waits for whom has no closed form under backup workers or a staleness bound, so the steps' lengths alone are
/// played through.
class Rehearsal {
 public:
  Rehearsal(const Stragglers& stragglers, double chance, int workers, double step)
      : delay_(stragglers.delay.value),
        chance_(chance),
        step_(step),
        steps_(std::clamp(400'000 / workers, 100, 4000)),
        ends_(workers) {}

  /// A late worker finishes the step that it is in, and then joins the current one.
  double period_with_backups(int backups) {
    double update = 0;
    std::vector<double> order;
    for (int done = 0; done < steps_; ++done) {
      order.clear();
      for (const double end : ends_) order.push_back(std::max(end, update) + draw());
      std::vector<double> sorted = order;
      const auto last_counted = sorted.end() - 1 - backups;
      std::ranges::nth_element(sorted, last_counted);
      update = *last_counted;
      for (size_t i = 0; i < ends_.size(); ++i) ends_[i] = ends_[i] < update ? order[i] : ends_[i];
    }
    return update / steps_;
  }

  double period_within(int staleness) {
    std::vector<double> all_done;
    for (int done = 0; done < steps_; ++done) {
      const double allowed = done > staleness ? all_done[done - staleness - 1] : 0;
      for (double& end : ends_) end = std::max(end, allowed) + draw();
      all_done.push_back(std::ranges::max(ends_));
    }
    return all_done.back() / steps_;
  }

 private:
  double draw() { return step_ + (static_cast<double>(random_() >> 11) * 0x1p-53 < chance_ ? delay_ : 0); }

  double delay_, chance_, step_;
  int steps_;
  std::vector<double> ends_;  ///< Of each worker's latest step.
  std::mt19937_64 random_;
};

}  // namespace

double straggling_chance(const Stragglers& stragglers, int devices) {
  return 1 - std::pow(1 - stragglers.probability, devices);
}

double mean_straggler_stall(const Scenario& scenario, const WorkerGroup& group, double step) {
  const Training& training = scenario.training;
  const Stragglers& stragglers = training.stragglers;
  if (stragglers.probability == 0) return 0;
  const double chance = straggling_chance(stragglers, group.devices());
  Rehearsal rehearsal(stragglers, chance, scenario.cluster.worker_count(), step);
  const bool asynchronous = training.strategy == Strategy::ps_async;
  if (asynchronous && !training.staleness) return stragglers.delay.value * chance;
  if (asynchronous && *training.staleness > 0)
    return std::max(0.0, rehearsal.period_within(*training.staleness) - step);
  if (training.backup_workers > 0) return std::max(0.0, rehearsal.period_with_backups(training.backup_workers) - step);
  return stragglers.delay.value * straggling_chance(stragglers, scenario.cluster.device_count());
}

}  // namespace scalecast

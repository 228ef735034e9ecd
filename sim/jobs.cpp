#include "sim/jobs.hpp"

#include <algorithm>
#include <utility>

namespace scalecast {
namespace {

constexpr double transfers_in_a_lane = 12;

/// A transfer, and the device's task that it is tied to: the one that needs a pull, or that a push follows.
struct Transfer {
  Job job;
  int anchor;
};

void absorb(Job& into, const Job& other) {
  into.values += other.values;
  into.ids += other.ids;
  into.messages += other.messages;
  into.updated += other.updated;
}

/// Merges runs of small transfers. A run is tied to where its middle byte was, so it is early for as many bytes as it
/// is late. The ends stay as they are, because nothing hides them.
std::vector<Transfer> merge_small(const std::vector<Transfer>& lane) {
  if (static_cast<double>(lane.size()) <= transfers_in_a_lane) return lane;
  double total = 0;
  for (const Transfer& transfer : lane) total += transfer.job.bytes();
  std::vector<Transfer> merged;
  for (size_t first = 0, end = 0; first < lane.size(); first = end) {
    Transfer run = lane[first];
    for (end = first + 1; first > 0 && end + 1 < lane.size(); ++end) {
      if (run.job.bytes() + lane[end].job.bytes() > total * 1.5 / transfers_in_a_lane) break;
      absorb(run.job, lane[end].job);
    }
    double passed = 0;
    for (size_t i = first; i < end && passed < run.job.bytes() / 2; passed += lane[i++].job.bytes())
      run.anchor = lane[i].anchor;
    merged.push_back(run);
  }
  return merged;
}

class JobMaker {
 public:
  JobMaker(const Simulation& simulation, const Layout& layout)
      : simulation_(simulation),
        plan_(simulation.plan),
        layout_(layout),
        class_of_(plan_.servers),
        first_dependent_(plan_.tasks.size(), -1),
        job_of_(plan_.tasks.size(), -1),
        transfers_(2 * layout.servers.size()) {
    for (size_t index = 0; index < layout.servers.size(); ++index) {
      for (const int server : layout.servers[index].servers) class_of_[server] = static_cast<int>(index);
    }
    for (int index = static_cast<int>(plan_.tasks.size()) - 1; index >= 0; --index) {
      for (const int earlier : plan_.tasks[index].after) first_dependent_[earlier] = index;
    }
    const Training& training = simulation.scenario.training;
    updates_whole_tables_ = training.optimizer == Optimizer::adam && framework_named(training.framework).dense_adam;
  }

  Jobs make() && {
    jobs_.lanes.resize(2 + transfers_.size());
    std::vector<bool> tied(plan_.tasks.size());  // To another lane's work.
    for (size_t index = 0; index < plan_.tasks.size(); ++index) {
      const Task& task = plan_.tasks[index];
      if (task.server >= 0)
        gather_transfer(task, task.kind == TaskKind::pull ? first_dependent_[index] : task.after.at(0));
    }
    for (std::vector<Transfer>& lane : transfers_) {
      const size_t before = lane.size();
      if (!simulation_.options.exact) lane = merge_small(lane);
      jobs_.merged = jobs_.merged || lane.size() < before;
      for (const Transfer& transfer : lane) tied[transfer.anchor] = true;
    }
    for (size_t index = 0; index < plan_.tasks.size(); ++index) {
      const Task& task = plan_.tasks[index];
      if (task.server >= 0 || joins_previous(index, tied)) continue;
      job_of_[index] = add(job_for(task, 1));
      for (const int earlier : task.after) order(job_of_[earlier], job_of_[index]);
    }
    for (const std::vector<Transfer>& lane : transfers_) {
      for (const Transfer& transfer : lane) add_transfer(transfer);
    }
    return std::move(jobs_);
  }

 private:
  /// Extends the device's last job by this task, if no transfer is needed or made between the two.
  bool joins_previous(size_t index, const std::vector<bool>& tied) {
    const Task& task = plan_.tasks[index];
    const size_t previous = std::exchange(last_device_task_, index);
    if (simulation_.options.exact || plan_.servers == 0 || jobs_.all.empty() || jobs_.all.back().kind() != task.kind)
      return false;
    if (task.kind == TaskKind::forward ? tied[index] : task.kind != TaskKind::backward || tied[previous]) return false;
    Job& job = jobs_.all.back();
    job.first_operator = std::min(job.first_operator, task.first_operator);
    job.end_operator = std::max(job.end_operator, task.end_operator);
    job_of_[index] = job_of_[previous];
    return true;
  }

  Job job_for(const Task& task, double share) const {
    Job job{.task = &task,
            .lane = task.lane,
            .first_operator = task.first_operator,
            .end_operator = task.end_operator,
            .messages = task.messages * share};
    for (const int index : task.pieces) {
      const Piece& piece = plan_.pieces[index];
      job.values += piece.values.value * share;
      job.ids += piece.ids.value * share;
      const double whole = 4 * static_cast<double>(piece.elements);
      const double touched = piece.values.value * 4 / element_bytes(plan_.wire_precision) * plan_.server.quorum;
      job.updated += (updates_whole_tables_ ? whole : std::min(whole, touched)) * share;
    }
    return job;
  }

  void gather_transfer(const Task& task, int anchor) {
    const int server_class = class_of_[task.server];
    const int lane = 2 * server_class + (task.kind == TaskKind::push ? 1 : 0);
    Job job = job_for(task, 1.0 / layout_.servers[server_class].count);
    job.server_class = server_class;
    job.lane = 2 + lane;
    std::vector<Transfer>& earlier = transfers_[lane];
    const bool same_moment =
        !earlier.empty() && earlier.back().anchor == anchor && earlier.back().job.task->server != task.server;
    if (same_moment) {
      absorb(earlier.back().job, job);
    } else {
      earlier.push_back({std::move(job), anchor});
    }
  }

  void add_transfer(const Transfer& transfer) {
    const int index = add(transfer.job);
    if (transfer.job.kind() == TaskKind::push) return order(job_of_[transfer.anchor], index);
    for (const int earlier : transfer.job.task->after) order(job_of_[earlier], index);
    order(index, job_of_[transfer.anchor]);
  }

  int add(Job job) {
    jobs_.lanes[job.lane].push_back(static_cast<int>(jobs_.all.size()));
    jobs_.all.push_back(std::move(job));
    return static_cast<int>(jobs_.all.size()) - 1;
  }

  /// A transfer has no job yet, and orders itself later.
  void order(int earlier, int later) {
    if (earlier < 0) return;
    jobs_.all[earlier].next.push_back(later);
    ++jobs_.all[later].waits;
  }

  const Simulation& simulation_;
  const StepPlan& plan_;
  const Layout& layout_;
  std::vector<int> class_of_, first_dependent_, job_of_;
  std::vector<std::vector<Transfer>> transfers_;
  bool updates_whole_tables_ = false;
  size_t last_device_task_ = 0;
  Jobs jobs_;
};

}  // namespace

Jobs make_jobs(const Simulation& simulation, const Layout& layout) { return JobMaker(simulation, layout).make(); }

}  // namespace scalecast

#pragma once

// The plan's tasks as the simulation runs them: for classes of servers, with small transfers merged, and
// then with the kernels between two transfers as one job.

#include <vector>

#include "sim/layout.hpp"

namespace scalecast {

struct Job {
  const Task* task = nullptr;  ///< The first that it stands for.
  int lane = 0;
  int first_operator = 0, end_operator = 0;
  int waits = 0;          ///< For so many jobs, apart from its lane.
  std::vector<int> next;  ///< The jobs that wait for this one.
  int server_class = -1;
  /// These are for one worker and, in a transfer, one member of the class.
  double values = 0, ids = 0, messages = 0;
  double updated = 0;  ///< Bytes of weights that the server's update passes over.

  TaskKind kind() const { return task->kind; }
  double bytes() const { return values + ids; }
};

struct Jobs {
  std::vector<Job> all;
  std::vector<std::vector<int>> lanes;  ///< Each lane's jobs in order.
  bool merged = false;
};

Jobs make_jobs(const Simulation& simulation, const Layout& layout);

}  // namespace scalecast

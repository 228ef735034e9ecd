#pragma once

// Which machines are simulated, and how many each stands for.

#include <string>
#include <vector>

#include "sim/simulate.hpp"

namespace scalecast {

/// Workers that do the same at the same time.
struct WorkerClass {
  int group = 0;
  int count = 1;
  int machine = 0;       ///< The first of them.
  int host_of = -1;      ///< The class of the servers on these machines, which share their links.
  double rank = 0.5;     ///< When folded: the share of machines that are faster than these.
  bool is_last = false;  ///< When folded: it stands for the slowest of its group.
};

/// Server processes with about the same load.
struct ServerClass {
  std::vector<int> servers;  ///< The busiest first.
  int count = 1;             ///< Machines, or processes if each has its own class.
  int machine = 0;           ///< Of the first; dedicated servers are numbered after the workers.
  double cores = 1;          ///< For each of `count`.
};

struct Layout {
  enum class Mode {
    each_worker,  ///< Every worker on its own, with random speeds.
    in_step,      ///< Synchronous workers, folded into the early, the late and the slowest.
    among_others  ///< One asynchronous worker of each group, on what the others leave of the servers.
  };

  Mode mode = Mode::each_worker;
  std::vector<WorkerClass> workers;
  std::vector<ServerClass> servers;
};

Layout fold_cluster(const Simulation& simulation);

/// The expected share of `count` machines that lie below the `index`-th fastest, counting from 0 (Blom 1958).
double expected_rank(int index, int count);

/// Whether traffic must cross rack uplinks that are thinner than the links below them.
bool racks_matter(const Cluster& cluster);

}  // namespace scalecast

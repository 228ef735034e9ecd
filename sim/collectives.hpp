#pragma once

// All-reduce, all-gather and reduce-scatter over every device. Their shape follows NCCL's src/graph/tuning.cc: a ring
// moves 2(n - 1)/n of the data over each hop and pays 2(n - 1) latencies; a tree moves twice the data and pays about
// 2 log n.

#include <vector>

#include "sim/worker.hpp"

namespace scalecast {

class CollectiveSide {
 public:
  CollectiveSide(const Simulation& simulation, const Layout& layout, Platform& platform);

  /// Runs one collective that every worker has reached. Returns the bytes that each machine sends.
  double run(TaskKind kind, double bytes, Moment from, Then then);
  /// What a GPU's kernels are slowed by while a collective runs.
  int cause() const { return machines_ > 1 ? network_cause_ : bus_cause_; }

 private:
  /// Rounds of equal flows around the machines, after some fixed time.
  struct Phase {
    double delay = 0;
    double bytes = 0;  ///< For each machine, over all rounds.
    int rounds = 1;
    double round_latency = 0;
    bool network = true;
  };

  void add_routes(const WorkerClass& workers);
  std::vector<Phase> phases(TaskKind kind, double bytes) const;
  void run_phases(std::vector<Phase> left, Moment from, Then then);

  const Simulation& simulation_;
  const Cluster& cluster_;
  const Costs& costs_;
  Platform& platform_;
  int machines_, ranks_;
  int network_cause_, bus_cause_;
  std::vector<int> network_routes_, bus_routes_;  ///< By class of workers.
  double slowest_link_ = 1e300;
};

}  // namespace scalecast

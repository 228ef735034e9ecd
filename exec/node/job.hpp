#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "plan/compute_times.hpp"
#include "plan/step_plan.hpp"

namespace scalecast {

/// One real run, as every node knows it. Nodes are ranked: the workers, then the servers. Rank 0 is the chief.
struct RunJob {
  Scenario scenario;
  StepPlan plan;
  std::string device = "cpu";        ///< "cpu", "cuda" or "replay".
  std::vector<ComputeTimes> replay;  ///< By worker: what it waits for instead of computing.
  Count steps = 1;                   ///< Of each worker.
  std::uint64_t seed = 0;
  bool shares_gpus = false;  ///< In a local run, all workers use the same ones.
  bool traced = false;       ///< The chief's holds for all.
  std::string weights_path;  ///< Where the chief saves the trained weights; empty for nowhere.

  const Graph& model() const { return *scenario.model; }
  int nodes() const { return plan.workers + plan.servers; }
  /// "worker 0", "server 2"
  std::string name(int rank) const;

  int devices(int worker) const { return scenario.cluster.group_of(worker).devices(); }
  Count samples_per_step(int worker) const;
  /// The most rows of a sparse variable that one step of the worker can use.
  Count most_rows(int worker, int variable) const;
  Count row_width(int variable) const;

  /// Equal for two nodes if they can train together.
  std::string fingerprint() const;
};

/// Plans the scenario's step. Throws an InputError if the runtime cannot execute it on that device.
/// `profile` is for a replay, and may be null.
RunJob make_job(Scenario scenario, const std::string& device, Count steps, std::uint64_t seed, const Profile* profile);

/// Host memory that the node needs for weights, gradients and optimizer state.
Bytes host_memory(const RunJob& job, int rank);

}  // namespace scalecast

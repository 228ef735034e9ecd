#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "exec/node/routes.hpp"
#include "scenario/compute_times.hpp"

namespace scalecast {

/// One real run, as every node knows it. Nodes are numbered: the workers, then the servers. Node 0 is the chief.
struct RunJob {
  Scenario scenario;
  Program program;
  Routes routes;                     ///< Of the program.
  std::string device = "cpu";        ///< "cpu", "cuda" or "replay".
  std::vector<ComputeTimes> replay;  ///< By worker: what it waits for instead of computing.
  Count steps = 1;                   ///< Of each worker.
  std::uint64_t seed = 0;
  bool shares_gpus = false;  ///< In a local run, all workers use the same ones.
  bool traced = false;       ///< The chief's holds for all.
  std::string weights_path;  ///< Where the chief saves the trained weights; empty for nowhere.

  /// What the program's operators and variables are indices into.
  const Graph& model() const { return *scenario.rank_model; }
  bool replayed() const { return device == "replay"; }
  int workers() const { return program.worker_count(); }
  int nodes() const { return workers() + program.server_count(); }
  /// "worker 0", "server 2"
  std::string name(int node) const;

  /// Of a worker whose ranks each hold the whole model.
  Count samples_per_step(int worker) const;

  /// Sparse variables that live on servers.
  std::vector<int> pulled_tables() const;
  /// The most rows of a sparse variable that one step of the worker can use.
  Count most_rows(int worker, int variable) const;
  Count row_width(int variable) const;
  bool holds_row(const ParameterShard& shard, Count row) const;
  /// Those of `rows` that the shard holds, in their order.
  std::vector<Count> rows_in(const ParameterShard& shard, std::span<const Count> rows) const;
};

/// Plans the scenario's step. Throws an InputError if the runtime cannot execute it on that device.
/// `profile` is for a replay, and may be null.
RunJob make_job(Scenario scenario, const std::string& device, Count steps, std::uint64_t seed, const Profile* profile);

/// The same for a program that is already written, in full detail, for the scenario's machines and model.
RunJob make_job(Scenario scenario, Program program, const std::string& device, Count steps, std::uint64_t seed,
                const Profile* profile);

/// Host memory that the node needs for weights, gradients and optimizer state. A replayed worker holds none.
Bytes host_memory(const RunJob& job, int node);

}  // namespace scalecast

#pragma once

#include <atomic>

#include "exec/node/connections.hpp"
#include "exec/node/record.hpp"
#include "exec/node/ring.hpp"
#include "exec/replica.hpp"

namespace scalecast {

/// Gives each kind of task its meaning on one worker's replica.
class WorkerNode {
 public:
  WorkerNode(const RunJob& job, const Membership& membership, Connections& connections);

  /// Runs the job's steps. `stepped` hears how many are done.
  NodeRecord train(TaskLog& log, const std::function<void(Count)>& stepped);

  Replica& replica() { return *replica_; }

 private:
  /// What the tasks of one step know of a variable.
  struct Exchange {
    std::vector<Count> lookups;
    std::mutex mutex;  ///< Several lanes may ask for the gradient, and each request could copy it from a GPU.
    std::optional<std::span<float>> dense;
    std::optional<SparseRows> sparse;
    std::optional<OwnedRows> gathered;
    bool summed = false, updated = false;
  };

  void spread_out(Seconds step) const;
  void begin_step();
  void perform(const Task& task, int index);
  void load_batch(int micro_step);
  void next_batch();
  void pull(const Task& task, int index);
  void upload_rows(int variable, std::vector<Count> rows);
  void push(const Task& task, int index);
  void all_reduce(const Task& task);
  void all_gather(const Task& task);
  void update(const Task& task);
  std::span<float> dense_gradient(const Piece& piece);
  SparseRows sparse_gradient(int variable);
  bool holds_row(const Piece& piece, Count row) const;
  Bytes finish_lanes();

  const RunJob& job_;
  int rank_;
  Connections& connections_;
  std::unique_ptr<Replica> replica_;
  Count devices_before_ = 0, all_devices_ = 0;
  std::map<int, Ring> rings_;        ///< By lane.
  std::map<int, Wire*> to_servers_;  ///< By lane.
  std::vector<int> pulled_tables_;   ///< Sparse variables that live on servers.
  std::vector<Exchange> variables_;

  std::atomic<Count> step_ = 0;  ///< A pull may move it on.
  Count data_step_ = 0;
  int micro_step_ = 0;
  bool first_batch_loaded_ = false;
};

}  // namespace scalecast

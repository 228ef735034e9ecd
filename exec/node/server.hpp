#pragma once

#include <condition_variable>
#include <deque>

#include "exec/node/connections.hpp"
#include "exec/node/record.hpp"
#include "exec/weights.hpp"

namespace scalecast {

/// Holds one server's pieces and answers the workers as the plan's ServerRole says, with a thread for each lane.
/// As in TensorFlow, updates exclude each other but not pulls, so an asynchronous pull may see half of one.
class ServerNode {
 public:
  ServerNode(const RunJob& job, int index, Connections& connections);

  /// Returns when every worker has finished.
  void serve(TaskLog& log);

  /// Of a piece that this server holds.
  std::span<const float> weights(int piece) const { return held_[piece].weights; }

 private:
  /// Part of a dense piece, small enough to be applied from the cache while the rest arrives; or a whole sparse piece.
  struct Block {
    Block(std::span<float> part, const Training& training);

    std::span<float> weights;
    std::mutex mutex;  ///< Guards the fields below.
    HostOptimizer optimizer;
    std::vector<float> values;  ///< The sum of dense gradients so far, or the sparse rows.
    std::vector<Count> ids;
    int added = 0;
    Count updates = 0;
    std::condition_variable updated;
  };
  struct Held {
    std::vector<float> weights;
    std::deque<Block> blocks;
  };

  void serve_lane(int worker, int lane, Wire& wire, TaskLog& log);
  Count hold_pull(const Task& task, Count step);
  void send_weights(const Task& task, const std::vector<std::vector<Count>>& rows, Wire& wire) const;
  void receive_gradients(int worker, const Task& task, Count step, Wire& wire, std::vector<float>& scratch);
  void add(const Piece& piece, Block& block, Count step, SparseRows gradient);
  std::vector<Count> get_rows(int worker, const Piece& piece, Wire& wire) const;

  const RunJob& job_;
  int index_;
  Connections& connections_;
  std::vector<Held> held_;  ///< By piece; empty for those of other servers.
  int pushes_per_step_ = 0;

  std::mutex mutex_;
  std::vector<Count> pushes_;  ///< By worker.
  std::condition_variable pushed_;
};

}  // namespace scalecast

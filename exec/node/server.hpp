#pragma once

#include <condition_variable>
#include <deque>

#include "exec/node/connections.hpp"
#include "exec/node/record.hpp"
#include "exec/weights.hpp"

namespace scalecast {

/// Holds one server's shards and answers the workers as the program's ServerRole says, with a thread for each of
/// their streams.
/// As in TensorFlow, updates exclude each other but not pulls, so an asynchronous pull may see half of one.
class ServerNode {
 public:
  ServerNode(const RunJob& job, int index, Connections& connections);

  /// Returns when every worker has finished.
  void serve(TaskLog& log);

  /// Of a shard that this server holds.
  std::span<const float> weights(ShardId shard) const { return held_[shard].weights; }

 private:
  /// Part of a dense shard, small enough to be applied from the cache while the rest arrives; or a whole sparse shard.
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

  void serve_stream(int worker, StreamId stream, Wire& wire, TaskLog& log);
  Count hold_pull(const ServerTransfer& transfer, Count step);
  void send_weights(const ServerTransfer& transfer, const std::vector<std::vector<Count>>& rows, Wire& wire) const;
  void receive_gradients(int worker, const ServerTransfer& transfer, Count step, Wire& wire,
                         std::vector<float>& scratch);
  void add(const ParameterShard& shard, Block& block, Count step, SparseRows gradient);
  std::vector<Count> get_rows(int worker, const ParameterShard& shard, Wire& wire) const;

  const RunJob& job_;
  int index_;
  const std::vector<Task>& tasks_;  ///< A program with servers has one class.
  Connections& connections_;
  std::vector<Held> held_;  ///< By shard; empty for those of other servers.
  int pushes_per_step_ = 0;

  std::mutex mutex_;
  std::vector<Count> pushes_;  ///< By worker.
  std::condition_variable pushed_;
};

}  // namespace scalecast

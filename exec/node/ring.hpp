#pragma once

#include "exec/node/connections.hpp"
#include "exec/replica.hpp"

namespace scalecast {

struct OwnedRows {
  std::vector<Count> ids;
  std::vector<float> values;

  SparseRows view() const { return {ids, values}; }
};

/// One worker's place in a ring of two or more: it sends to the next while it receives from the one before. Every
/// worker ends with the same bits, also when the wire narrows them.
class Ring {
 public:
  Ring(const RunJob& job, int rank, int lane, Connections& connections);

  /// Sums the tensors over all workers as one buffer: a reduce-scatter, then an all-gather (Patarasuk and Yuan, 2009).
  void sum(const std::vector<std::span<float>>& tensors);

  /// The rows of all workers, in the order of their ranks.
  OwnedRows gather(int variable, SparseRows own);

 private:
  /// The worker `hops` before this one, and so the share of the buffer that this one sends in phase `hops`.
  int behind(int hops) const { return (rank_ + 2 * size_ - hops) % size_; }
  /// Runs both at once. `send` may wait for `receive` through `await`.
  void exchange(const std::function<void()>& send, const std::function<void()>& receive);
  void announce(Count received);
  void await(Count received);

  const RunJob& job_;
  int rank_, size_;
  Wire &next_, &previous_;
  Watch& watch_;
  std::vector<float> scratch_;

  std::mutex mutex_;
  Count received_ = 0;
  std::condition_variable arrived_;
};

}  // namespace scalecast

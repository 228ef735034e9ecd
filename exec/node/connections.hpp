#pragma once

#include <map>

#include "exec/node/job.hpp"
#include "exec/node/membership.hpp"
#include "exec/node/watch.hpp"
#include "exec/rpc/wire.hpp"

namespace scalecast {

/// A worker's lane dials its server, or the next worker of the ring. Every node dials the chief's `control_lane`.
inline constexpr int control_lane = -1;

/// All that one node dials and accepts. Each Wire is for one thread at a time.
class Connections {
 public:
  using Wires = std::map<std::pair<int, int>, Wire>;  ///< By the peer's rank and the lane.

  /// Starts to listen.
  Connections(const RunJob& job, const Membership& membership);

  /// Returns when all are made, whichever node started first. Fails the run at the start-up limit.
  void open();

  Wire& to(int rank, int lane) { return dialled_.at({rank, lane}); }
  Wire& from(int rank, int lane) { return accepted_.at({rank, lane}); }
  Wires& accepted() { return accepted_; }
  Watch& watch() { return watch_; }

 private:
  struct Route;
  std::vector<Route> routes() const;
  std::string describe(int rank) const;
  void dial_all(Seconds deadline);
  void accept_all(Seconds deadline);
  void keep(Wires& wires, int rank, int lane, std::unique_ptr<Stream> stream);

  const RunJob& job_;
  const Membership& membership_;
  std::string fingerprint_;
  Listener listener_;
  Wires dialled_, accepted_;
  Watch watch_;
};

}  // namespace scalecast

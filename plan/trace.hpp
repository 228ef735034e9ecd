#pragma once

#include <string>
#include <vector>

#include "core/units.hpp"

namespace scalecast {

/// One task that ran, in a simulation or for real. Events of one node and lane do not overlap.
struct TraceEvent {
  std::string node;  ///< "worker 0", "server 2"
  std::string lane;  ///< "device", "pull from server 0", "collectives"
  std::string name;
  int step = 0;
  Seconds start, end;
};

using Trace = std::vector<TraceEvent>;

struct Task;
std::string lane_name(const Task& task);

}  // namespace scalecast

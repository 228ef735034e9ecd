#include "plan/liveness.hpp"

#include <numeric>

namespace scalecast {

Bytes LiveBytes::total() const { return std::accumulate(parts_.begin(), parts_.end(), Bytes()); }

LiveBytes peak_memory(const RankProgram& ranks) {
  LiveBytes live(ranks.resident);
  LiveBytes peak = live;
  for (const Task& task : ranks.tasks) {
    for (const BufferId buffer : task.allocates) live.add(ranks.buffers[buffer].part, ranks.buffers[buffer].size);
    if (!task.allocates.empty() && live.total() > peak.total()) peak = live;
    for (const BufferId buffer : task.frees) live.add(ranks.buffers[buffer].part, ranks.buffers[buffer].size * -1);
  }
  return peak;
}

}  // namespace scalecast

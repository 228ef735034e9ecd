#pragma once

#include "sim/fold.hpp"

namespace scalecast {

/// The workers' program with transfers to classes of servers, each the size of the average member's. Runs of small
/// transfers are merged until about `in_a_stream` are left in each stream, and so are the kernels between them. Every
/// tensor still pays for its message.
RankProgram merge_transfers(const Program& program, const std::vector<ServerClass>& classes, int in_a_stream);

}  // namespace scalecast

#pragma once

#include <string>

#include "plan/trace.hpp"

namespace scalecast {

/// The trace in Chrome's event format, which Perfetto opens: a process for each node and a track for each lane.
std::string timeline_json(const Trace& trace);

}  // namespace scalecast

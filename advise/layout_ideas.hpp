#pragma once

#include "advise/change.hpp"

namespace scalecast {

/// Changes to how a large model is split, sharded and recomputed that may make it faster.
std::vector<Change> layout_ideas(const Prediction& prediction);

}  // namespace scalecast

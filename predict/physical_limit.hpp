#pragma once

#include <string>
#include <utility>

#include "predict/compile.hpp"

namespace scalecast {

/// The most samples a second that the hardware could do, and what sets that.
std::pair<double, std::string> physical_limit(const CompiledScenario& run);

}  // namespace scalecast

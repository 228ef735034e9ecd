#pragma once

#include "formats/readers.hpp"

namespace scalecast::formats {

/// The model in a profile that `scalecast measure` wrote.
Reading read_measured_model(const Node& document, const Source& source);

}  // namespace scalecast::formats

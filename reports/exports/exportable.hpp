#pragma once

#include "advise/choice.hpp"

namespace scalecast {

/// The best job that the format's tool runs as it was predicted, which is `choice` itself if the tool runs that. Throws
/// an InputError if no such job meets the goal.
Choice within_format(Choice choice, const Predictor& predictor, const std::string& format);

}  // namespace scalecast

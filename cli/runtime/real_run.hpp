#pragma once

// What `run` and `node` share.

#include <functional>

#include "calibrate/rehearsal.hpp"
#include "cli/command.hpp"
#include "exec/node/measurement.hpp"

namespace scalecast {

/// Also refuses outputs that would overwrite an input.
Rehearsal rehearsal_argument(const Arguments& arguments, Links links);

/// Predicts the rehearsal, only then calls `run`, and prints the two results side by side.
void predict_and_run(const Arguments& arguments, Rehearsal& rehearsal, const std::function<RunResult()>& run);

}  // namespace scalecast

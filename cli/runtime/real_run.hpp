#pragma once

// What `run` and `node` share.

#include <functional>

#include "calibrate/trial_run.hpp"
#include "cli/command.hpp"
#include "exec/node/measurement.hpp"

namespace scalecast {

/// Also refuses outputs that would overwrite an input.
TrialRun trial_run_argument(const Arguments& arguments, Links links);

/// Predicts the trial, only then calls `run`, and prints the two results side by side.
void predict_and_run(const Arguments& arguments, TrialRun& trial, const std::function<RunResult()>& run);

}  // namespace scalecast

#pragma once

#include "exec/node/job.hpp"
#include "exec/replica.hpp"

namespace scalecast {

/// A device that sleeps for the job's replay times, with the scenario's jitter, stragglers and input rate. Its tensors
/// are real memory full of zeros, it looks up uniformly random rows, and its loss is NaN.
std::unique_ptr<Replica> make_replay(const RunJob& job, int worker);

}  // namespace scalecast

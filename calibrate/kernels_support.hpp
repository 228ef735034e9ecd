#pragma once

// What a step needs besides its kernels.

#include "exec/device/device.hpp"
#include "hardware/profile.hpp"
#include "scenario/scenario.hpp"

namespace scalecast {

/// Bytes of weights that one server thread updates in a second, on a run of weights as large as a server's share.
Bandwidth measure_server_update(const Graph& model, Optimizer optimizer, Seconds budget);

/// Each trainable variable's gradient for one worker's step, ids included where it is sparse.
std::vector<std::pair<std::string, Bytes>> wire_sizes(const Graph& model, const Training& training);

/// The host's time to queue one small kernel.
Seconds measure_launch(Device& gpu, Seconds budget);
/// The mean of both directions.
Bandwidth measure_host_copy(Device& gpu, Seconds budget);

}  // namespace scalecast

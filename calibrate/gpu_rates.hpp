#pragma once

#include "exec/device/device.hpp"

namespace scalecast {

/// What the driver says, and the times of large products and of a pass over memory. They describe a GPU that the
/// catalog lacks.
GpuMeasurements measure_gpu(Device& gpu, Seconds budget);

}  // namespace scalecast

#pragma once

#include "hardware/gpu.hpp"
#include "hardware/profile.hpp"

namespace scalecast {

/// The data sheet under which the kernel model gives the rates that were measured. It stands in for a GPU that the
/// catalog lacks. Its power limit is unknown: whatever throttling there was is already in its rates.
Gpu gpu_from_measurements(const std::string& name, const GpuMeasurements& measured);

}  // namespace scalecast

#pragma once

#include <string>
#include <vector>

#include "exec/device/device.hpp"

namespace scalecast {

struct ConformanceCheck {
  std::string name;
  std::string failure;  ///< Empty if it passed.
};

/// Runs every operation and optimizer on each device, in every precision that it has, and the sum over the devices.
/// Outputs must match the reference loops, and gradients their finite differences.
std::vector<ConformanceCheck> check_conformance(DeviceGroup& devices);

}  // namespace scalecast

#pragma once

#include "scenario/scenario.hpp"

namespace scalecast {

/// What one device must hold, without activation checkpointing or offloading.
struct DeviceMemory {
  Bytes weights, gradients, optimizer, activations, workspace;
  std::optional<Bytes> capacity;  ///< Unknown for CPUs and unnamed GPUs.

  Bytes total() const { return weights + gradients + optimizer + activations + workspace; }
  bool fits() const { return !capacity || total() <= *capacity; }
};

/// For the cluster's smallest GPU.
DeviceMemory device_memory(const Scenario& scenario);

}  // namespace scalecast

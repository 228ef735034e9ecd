#pragma once

#include <memory>

#include "exec/device/device.hpp"
#include "exec/replica.hpp"

namespace scalecast {

/// `options.gpus` of 0 takes every GPU from `first_gpu` on. Throws an InputError that says what is missing; it never
/// falls back on another device.
std::unique_ptr<DeviceGroup> open_devices(const ReplicaOptions& options);

/// Throws an InputError that lists the precisions the device has.
void require_precision(const Device& device, Precision precision);

/// The cores that this process may use, within its affinity mask and its container's quota.
int available_cores();

}  // namespace scalecast

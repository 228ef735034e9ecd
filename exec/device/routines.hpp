#pragma once

#include "exec/device/device.hpp"

namespace scalecast {

/// Null for an operation without work: an input or a reshape. Throws an InputError if it is not runnable.
std::unique_ptr<Routine> prepare(Device& device, const Operation& operation, Count batch, Precision precision);

/// The number of elements that one sample has in each tensor of an operation.
struct TensorSizes {
  std::vector<Count> inputs;
  Count output = 0;
  Count kept = 0;  ///< About how many more its routine keeps between the passes.
};
TensorSizes tensor_sizes(const Operation& operation);

/// In bytes, for a batch.
size_t output_bytes(const Operation& operation, Count batch, Precision precision);

}  // namespace scalecast

#pragma once

// What each operation and optimizer computes, as plain loops in double precision. Devices are checked against these.

#include <vector>

#include "model/kernel.hpp"

namespace scalecast {

using Values = std::vector<double>;

struct ReferenceInput {
  Count batch = 1;
  std::vector<Values> inputs, weights;
  std::vector<Count> ids, labels;
};

/// Dropout takes the mask of random stream 0 and samples from 0.
Values reference_forward(const Operation& operation, const ReferenceInput& given);

/// One weight after a step with each of the gradients.
double reference_update(Optimizer optimizer, double rate, double weight, const Values& gradients);

}  // namespace scalecast

#pragma once

// Our own kernels: all that the vendors' libraries do not supply. Each is written once and runs on every device.

#include <variant>

#include "exec/device/element_loops.hpp"
#include "exec/device/reduction_loops.hpp"

namespace scalecast {
namespace loop {

template <op::Function... F>
using WithActivations =
    std::variant<Narrow, Widen, Sum, Times, CopyBlock, AddBias, Activate<F>..., ActivateGradient<F>..., Drop, Gather,
                 Scatter, SplitHeads, MergeHeads, Reframe, LstmCell, LstmCellGradient, CrossEntropyGradient, Samples,
                 Update<Optimizer::sgd>, Update<Optimizer::momentum>, Update<Optimizer::adam>,
                 Update<Optimizer::adadelta>, Update<Optimizer::adamw>, Update<Optimizer::adagrad>, Normalise,
                 NormaliseGradient, NormScaleGradient, ColumnSums, Softmax, SoftmaxGradient, CrossEntropy>;

}  // namespace loop

struct Loop {
  template <class Body>
  Loop(const Body& chosen) : body(chosen) {}

  loop::WithActivations<op::Function::relu, op::Function::gelu, op::Function::tanh, op::Function::sigmoid,
                        op::Function::silu>
      body;
};

/// The optimizer's step number `count`, from 1.
inline Loop update_loop(Optimizer optimizer, loop::Step step, Count count) {
  step.first_correction = static_cast<float>(1 / (1 - std::pow(0.9, count)));
  step.second_correction = static_cast<float>(1 / (1 - std::pow(0.999, count)));
  if (optimizer == Optimizer::momentum) return loop::Update<Optimizer::momentum>{step};
  // All of ours touch only the rows of a sparse gradient.
  if (optimizer == Optimizer::adam || optimizer == Optimizer::sparse_adam) return loop::Update<Optimizer::adam>{step};
  if (optimizer == Optimizer::adamw) return loop::Update<Optimizer::adamw>{step};
  if (optimizer == Optimizer::adagrad) return loop::Update<Optimizer::adagrad>{step};
  if (optimizer == Optimizer::adadelta) return loop::Update<Optimizer::adadelta>{step};
  return loop::Update<Optimizer::sgd>{step};
}

}  // namespace scalecast

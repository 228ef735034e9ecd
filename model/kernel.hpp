#pragma once

#include <string>

#include "model/operation.hpp"

namespace scalecast {

/// fp16 and bf16 are mixed precision: weights and their updates stay fp32.
enum class Precision { fp32, tf32, fp16, bf16 };
inline Names names_of(Precision /*tag*/) { return {"fp32", "tf32", "fp16", "bf16"}; }
inline int element_bytes(Precision precision) { return precision >= Precision::fp16 ? 2 : 4; }

enum class Optimizer { sgd, momentum, adam, adadelta };
inline Names names_of(Optimizer /*tag*/) { return {"sgd", "momentum", "adam", "adadelta"}; }
/// The number of values that the optimizer keeps for each weight.
inline int state_slots(Optimizer optimizer) { return optimizer >= Optimizer::adam ? 2 : optimizer != Optimizer::sgd; }

enum class Pass { forward, backward };

/// One pass of one operation over a batch: what a device runs, and the key under which a profile keeps its time.
struct Kernel {
  Operation operation;
  Pass pass = Pass::forward;
  Count batch = 1;
  Precision precision = Precision::fp32;
  bool input_gradient = true;   ///< Backward only; false when nothing before this operator learns.
  bool weight_gradient = true;  ///< Backward only; false when its variables are frozen, or it has none.

  std::string key() const {
    const std::string gradients = std::string(input_gradient ? "+data" : "") + (weight_gradient ? "+weights" : "");
    return describe(operation) + " batch " + std::to_string(batch) + " " + name_of(precision) +
           (pass == Pass::forward ? " forward" : " backward" + gradients);
  }
};

}  // namespace scalecast

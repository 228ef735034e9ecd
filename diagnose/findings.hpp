#pragma once

// Puts an explanation into words.

#include "diagnose/diagnosis.hpp"
#include "diagnose/experiments.hpp"

namespace scalecast {

/// The job without faults, with its bottleneck named as `simulate` would.
Prediction sound_prediction(Experiments& experiments, const Run& run, const Explanation& explanation, Effort effort);

Finding bottleneck_finding(Experiments& experiments, size_t run, const Explanation& explanation, BottleneckKind kind,
                           Effort effort);
Finding fault_finding(Experiments& experiments, size_t run, const Explanation& explanation, const Supposition& fault,
                      Effort effort);

BottleneckKind kind_of(Experiments& experiments, size_t run, const Explanation& explanation, const Supposition& fault);

}  // namespace scalecast

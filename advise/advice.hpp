#pragma once

#include "advise/predictor.hpp"

namespace scalecast {

/// Simulates each idea for the file's scenario with `changes`, and lists it in the prediction as advice or as no gain.
void add_advice(Prediction& prediction, const Predictor& predictor, const Settings& changes);

}  // namespace scalecast

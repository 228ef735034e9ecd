#pragma once

#include <string>
#include <vector>

#include "advise/prediction.hpp"
#include "exec/node/measurement.hpp"

namespace scalecast {

/// A real run beside the prediction that was made for it.
struct RunReport {
  Measurement measured;
  Prediction predicted;
  std::vector<std::string> notes;
};

std::string run_text(const RunReport& report);
std::string run_json_text(const RunReport& report);

}  // namespace scalecast

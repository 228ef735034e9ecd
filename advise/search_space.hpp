#pragma once

#include <vector>

#include "advise/predictor.hpp"

namespace scalecast {

/// Every combination of the scenario's `search`, the last key changing fastest. The limit is 1,000,000.
std::vector<Settings> explicit_space(const ScenarioFile& file);

/// The catalog's machines in sensible numbers: one GPU alone, one machine with several, clusters, and CPU workers.
std::vector<Settings> default_space(const Predictor& predictor);

}  // namespace scalecast

#pragma once

#include <vector>

#include "formats/scenario_file.hpp"

namespace scalecast {

/// Every combination of the scenario's `search`, the last key changing fastest. The limit is 1,000,000.
std::vector<Settings> combinations_of_search(const ScenarioFile& file);

}  // namespace scalecast

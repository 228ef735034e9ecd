#pragma once

#include <string>
#include <vector>

#include "advise/predictor.hpp"
#include "tests/support/support.hpp"

namespace scalecast::testing {

inline Prediction predicted(const std::string& yaml, const Names& changes = {}, SimulationOptions options = {},
                            std::optional<Profile> profile = {}) {
  Settings settings;
  for (const std::string& change : changes) settings.push_back(parse_setting(change));
  const ScenarioFile file = ScenarioFile::parse(yaml, "s.yaml", settings);
  return Predictor(file, std::move(profile), options).assess(file.resolve());
}

}  // namespace scalecast::testing

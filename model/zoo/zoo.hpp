#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "model/graph.hpp"

namespace scalecast {

struct BuiltInModel {
  std::string name;
  std::string description;
  Count sequence_length;  ///< The default; 0 when the model has none.
  std::function<Graph(Count sequence_length)> build;
};

const std::vector<BuiltInModel>& built_in_models();
/// Ignores case and punctuation. Null if unknown.
const BuiltInModel* find_built_in_model(std::string_view name);
/// A `sequence_length` of 0 takes the model's default. Throws an InputError that suggests a name.
Graph built_in_model(std::string_view name, Count sequence_length = 0);

/// Typical layers that add up to exactly `parameters`: a transformer when there is a sequence length, otherwise a
/// network that grows wider toward its output, as image models do.
Graph typical_model(Count parameters, Count sequence_length);

}  // namespace scalecast

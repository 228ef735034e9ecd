#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "model/graph_builder.hpp"
#include "model/zoo/zoo.hpp"

namespace scalecast {
namespace {

/// Appends a layer of exactly `parameters` weights, which each sample uses `uses` times.
int add_layer(GraphBuilder& b, int x, int number, Count parameters, Count uses, int vectors) {
  const auto width = std::max<Count>(1, std::llround(std::sqrt(static_cast<double>(parameters))));
  if (parameters <= 2 * vectors * width) vectors = 0;
  const Count weights = parameters - vectors * width;
  Operator layer{fmt::format("layer{}", number),
                 op::Estimated{uses * width, 1, uses, width, std::max<Count>(1, weights / width), true},
                 {x},
                 {},
                 {uses, width}};
  layer.variables.push_back(b.add_variable({layer.name + ".weight", {weights}}));
  for (int i = 0; i < vectors; ++i)
    layer.variables.push_back(b.add_variable({layer.name + (i == 0 ? ".bias" : ".scale"), {width}}));
  const int made = b.append(std::move(layer));
  return b.activation(made, op::Function::relu);
}

}  // namespace

Graph typical_model(Count parameters, Count sequence_length) {
  GraphBuilder b(fmt::format("a model of {} parameters", show_count(static_cast<double>(parameters))));
  const bool sequences = sequence_length > 0;
  // Deeper with size, as real models are: 25 million parameters make about 50 layers.
  const int layers =
      static_cast<int>(std::min(parameters, std::clamp<Count>(std::llround(0.7 * std::pow(parameters, 0.25)), 1, 200)));
  // In an image model a layer at the end holds about 64 times the weights of one at the start, for the same work.
  const double growth = sequences ? 1 : 64;
  std::vector<double> shares;
  double total = 0;
  for (int i = 0; i < layers; ++i) total += shares.emplace_back(std::pow(growth, (i + 0.5) / layers));
  constexpr double image_uses_per_weight = 160;  // As in ResNet-50.
  int x = b.input({1});
  Count left = parameters;
  for (int i = 0; i < layers; ++i) {
    const auto even = static_cast<Count>(static_cast<double>(parameters) * shares[i] / total);
    const Count size = i + 1 == layers ? left : std::clamp<Count>(even, 1, left - (layers - 1 - i));
    const Count uses = sequences ? sequence_length : std::llround(image_uses_per_weight * total / layers / shares[i]);
    // Layers differ in their number of variables, so that round-robin placement is neither at its best nor its worst.
    x = add_layer(b, x, i, size, uses, i % 4 == 0 ? 1 : 2);
    left -= size;
  }
  b.note(sequences ? "Known only by its size: split into equal layers that each token passes once."
                   : "Known only by its size: split into layers like an image model's. Its compute is a rough guess.");
  return std::move(b).finish();
}

}  // namespace scalecast

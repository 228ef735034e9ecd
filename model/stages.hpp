#pragma once

// Cutting a model into the stages of a pipeline.

#include <vector>

#include "model/graph.hpp"

namespace scalecast {

/// Operators [first, end).
struct OperatorRange {
  int first = 0, end = 0;

  bool empty() const { return first >= end; }
  bool contains(int index) const { return first <= index && index < end; }
};

/// Whether the model names its own layers, as transformers and lists of timed layers do.
bool has_blocks(const Graph& model);

/// One for each block, or else for each stretch between places where a single tensor passes.
int most_stages(const Graph& model);

/// Blocks are dealt out by their number, as frameworks do: the first stages take what is left over, since the last one
/// also holds the head. Any other model is cut so that the stage with the most arithmetic has as little as it can.
std::vector<OperatorRange> cut_into_stages(const Graph& model, int stages);

/// The values of one sample that operators before `boundary` make and later ones read.
Count values_crossing(const Graph& model, int boundary);

}  // namespace scalecast

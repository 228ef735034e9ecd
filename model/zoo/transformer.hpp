#pragma once

#include "model/graph.hpp"

namespace scalecast {

/// With a `tensor_degree` above 1, this is the part that the fullest rank of a tensor group holds, split as in
/// Megatron-LM (Shoeybi et al. 2019): by heads, by the feed-forward block's columns and by the vocabulary. What does
/// not divide is rounded up, so key heads are repeated when there are fewer than ranks.
Graph build_transformer(const Transformer& config, Count sequence_length, int tensor_degree = 1);

}  // namespace scalecast

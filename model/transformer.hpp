#pragma once

#include <string>

#include "model/operation.hpp"

namespace scalecast {

/// The sizes and choices that tell one transformer from another.
struct Transformer {
  enum class Family {
    bert,   ///< Normalises after each block, and ends in a pooler over the first token.
    gpt2,   ///< Causal, learned positions, one matrix for queries, keys and values.
    llama,  ///< Causal, RMS norm, a gated feed-forward block, no biases. Rotary positions are not computed.
  };

  std::string name;
  Family family = Family::bert;
  Count vocabulary = 0, width = 0, layers = 0, heads = 0, feed_forward = 0;
  Count positions = 0;  ///< Rows of the learned position table.
  Count key_heads = 0;  ///< 0: as many as `heads`.
  Count head_size = 0;  ///< 0: width / heads.
  Count token_types = 2;
  bool tied_output = true;
  bool attention_bias = false;  ///< Llama family only: on queries, keys and values.
  bool head_norms = false;      ///< Each head of the queries and keys is normalised, as in Qwen 3.
  bool output_norms = false;    ///< So is what attention and the feed-forward block give, as in Gemma 2.
  Count experts = 0, active_experts = 0;
  Count sequence_length = 0;  ///< Set by build_transformer.
};

}  // namespace scalecast

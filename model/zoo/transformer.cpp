#include "model/zoo/transformer.hpp"

#include <fmt/core.h>

#include "model/graph_builder.hpp"

namespace scalecast {
namespace {

constexpr double dropout_rate = 0.1;

class TransformerBuilder {
 public:
  TransformerBuilder(const Transformer& config, Count steps) : c_(config), steps_(steps), b_(config.name) {}

  Graph bert() && {
    int x = b_.add(table("embeddings.word", c_.vocabulary), positions("embeddings.position"));
    if (c_.token_types > 0) x = b_.add(x, table("embeddings.token_type", c_.token_types));
    x = b_.dropout(b_.layer_norm("embeddings.norm", x), dropout_rate);
    for (Count layer = 0; layer < c_.layers; ++layer) {
      const std::string name = fmt::format("layer.{}.", layer);
      x = b_.layer_norm(name + "attention_norm", residual(x, attention(name, x, true, true, false)));
      x = b_.layer_norm(name + "output_norm", residual(x, feed_forward(name, x)));
    }
    b_.cross_entropy(b_.activation(b_.dense("pooler", b_.step(x, 0), c_.width), op::Function::tanh));
    return std::move(b_).finish();
  }

  Graph gpt2() && {
    const int words = table("wte", c_.vocabulary);
    int x = b_.dropout(c_.positions > 0 ? b_.add(words, positions("wpe")) : words, dropout_rate);
    for (Count layer = 0; layer < c_.layers; ++layer) {
      const std::string name = fmt::format("h.{}.", layer);
      const int packed = b_.dense(name + "qkv", b_.layer_norm(name + "ln_1", x), 3 * c_.width);
      const int queries = b_.slice(packed, 0, c_.width);
      const int keys = b_.slice(packed, c_.width, c_.width);
      const int values = b_.slice(packed, 2 * c_.width, c_.width);
      const int mixed = b_.attention(name + "attention", queries, keys, values, c_.heads, true);
      x = residual(x, b_.dense(name + "attention_output", mixed, c_.width));
      x = residual(x, feed_forward(name, b_.layer_norm(name + "ln_2", x)));
    }
    return language_head(b_.layer_norm("ln_f", x), words);
  }

  Graph llama() && {
    const int words = table("embed_tokens", c_.vocabulary);
    int x = words;
    for (Count layer = 0; layer < c_.layers; ++layer) {
      const std::string name = fmt::format("layers.{}.", layer);
      x = b_.add(x, attention(name, b_.layer_norm(name + "input_norm", x, true), c_.attention_bias, false, true));
      const int normed = b_.layer_norm(name + "post_attention_norm", x, true);
      x = b_.add(x, c_.experts > 1 ? experts(name, normed) : gated(name, normed));
    }
    return language_head(b_.layer_norm("norm", x, true), words);
  }

 private:
  int table(const std::string& name, Count rows) {
    return b_.embedding(name, b_.ids(steps_, rows), rows, c_.width, false);
  }

  int positions(const std::string& name) {
    if (steps_ > c_.positions) {
      throw InputError(fmt::format("{} takes sequences of at most {}, not {}", c_.name, c_.positions, steps_));
    }
    return b_.embedding(name, b_.ids(steps_, c_.positions, true), c_.positions, c_.width, false);
  }

  int residual(int x, int branch) { return b_.add(x, b_.dropout(branch, dropout_rate)); }

  int attention(const std::string& name, int x, bool bias, bool output_bias, bool causal) {
    const Count head = c_.head_size > 0 ? c_.head_size : c_.width / c_.heads;
    const Count key_width = element_count({head, c_.key_heads > 0 ? c_.key_heads : c_.heads});
    const int queries = b_.dense(name + "query", x, element_count({head, c_.heads}), bias);
    const int keys = b_.dense(name + "key", x, key_width, bias);
    const int values = b_.dense(name + "value", x, key_width, bias);
    const int mixed = b_.attention(name + "attention", queries, keys, values, c_.heads, causal);
    return b_.dense(name + "attention_output", mixed, c_.width, output_bias);
  }

  int feed_forward(const std::string& name, int x) {
    return b_.dense(name + "down", b_.activation(b_.dense(name + "up", x, c_.feed_forward), op::Function::gelu),
                    c_.width);
  }

  int gated(const std::string& name, int x) {
    const int gate = b_.activation(b_.dense(name + "gate", x, c_.feed_forward, false), op::Function::silu);
    return b_.dense(name + "down", b_.multiply(gate, b_.dense(name + "up", x, c_.feed_forward, false)), c_.width,
                    false);
  }

  /// Every expert's weights count, and each sees its even share of the tokens.
  int experts(const std::string& name, int x) {
    const int router = b_.dense(name + "router", x, c_.experts, false);
    const Count tokens = std::max<Count>(1, element_count({steps_, c_.active_experts}) / c_.experts);
    const Count inner = element_count({3, c_.feed_forward});
    int y = x;
    for (Count expert = 0; expert < c_.experts; ++expert) {
      Operator block{fmt::format("{}experts.{}", name, expert),
                     op::Estimated{element_count({tokens, c_.width}), 1, tokens, inner, c_.width, true},
                     {y, router},
                     {},
                     b_.shape(x)};
      for (const char* part : {".gate", ".down", ".up"}) {
        block.variables.push_back(b_.add_variable({block.name + part, {c_.feed_forward, c_.width}}));
      }
      y = b_.append(std::move(block));
    }
    return y;
  }

  Graph language_head(int x, int words) {
    b_.cross_entropy(c_.tied_output ? b_.tied_dense("lm_head", x, words)
                                    : b_.dense("lm_head", x, c_.vocabulary, false));
    return std::move(b_).finish();
  }

  const Transformer& c_;
  Count steps_;
  GraphBuilder b_;
};

}  // namespace

Graph build_transformer(const Transformer& config, Count sequence_length) {
  if (config.heads < 1 || config.width < 1 || config.layers < 1) {
    throw InputError("a transformer needs at least one layer, one head and a positive width");
  }
  if (config.layers > 2000 || config.experts > 60'000 / config.layers) {
    throw InputError("past the limit of 2,000 layers or 60,000 experts");
  }
  TransformerBuilder builder(config, sequence_length);
  if (config.family == Transformer::Family::bert) return std::move(builder).bert();
  return config.family == Transformer::Family::gpt2 ? std::move(builder).gpt2() : std::move(builder).llama();
}

}  // namespace scalecast

#include "model/zoo/transformer.hpp"

#include <fmt/core.h>

#include "model/graph_builder.hpp"

namespace scalecast {
namespace {

constexpr double dropout_rate = 0.1;

class TransformerBuilder {
 public:
  TransformerBuilder(Transformer config, int tensor_degree)
      : c_(std::move(config)), steps_(c_.sequence_length), ranks_(tensor_degree), b_(c_.name) {}

  Graph bert() && {
    int x = b_.add(words("embeddings.word"), positions("embeddings.position"));
    if (c_.token_types > 0) x = b_.add(x, table("embeddings.token_type", c_.token_types));
    x = b_.dropout(b_.layer_norm("embeddings.norm", x), dropout_rate);
    for (Count layer = 0; layer < c_.layers; ++layer) {
      const std::string name = fmt::format("layer.{}.", layer);
      const int first = x + 1;
      x = b_.layer_norm(name + "attention_norm", residual(x, attention(name, x, true, true, false)));
      x = b_.layer_norm(name + "output_norm", residual(x, feed_forward(name, x)));
      b_.at(first).starts_block = true;
    }
    b_.cross_entropy(b_.activation(b_.dense("pooler", b_.step(x, 0), c_.width), op::Function::tanh));
    return std::move(b_).finish(c_);
  }

  Graph gpt2() && {
    const int table = words("wte");
    int x = b_.dropout(c_.positions > 0 ? b_.add(table, positions("wpe")) : table, dropout_rate);
    for (Count layer = 0; layer < c_.layers; ++layer) {
      const std::string name = fmt::format("h.{}.", layer);
      const int normed = starts_block(b_.layer_norm(name + "ln_1", x));
      const int packed = split_columns(b_.dense(name + "qkv", normed, query_width() + 2 * key_width()));
      const int queries = b_.slice(packed, 0, query_width());
      const int keys = b_.slice(packed, query_width(), key_width());
      const int values = b_.slice(packed, query_width() + key_width(), key_width());
      x = residual(x, mix(name, {queries, keys, values}, true, true));
      x = residual(x, feed_forward(name, b_.layer_norm(name + "ln_2", x)));
    }
    return language_head(b_.layer_norm("ln_f", x), table);
  }

  Graph llama() && {
    const int table = words("embed_tokens");
    int x = table;
    for (Count layer = 0; layer < c_.layers; ++layer) {
      const std::string name = fmt::format("layers.{}.", layer);
      const int normed = starts_block(b_.layer_norm(name + "input_norm", x, true));
      x = b_.add(x, rms_norm_if(c_.output_norms, attention(name, normed, c_.attention_bias, false, true), c_.width));
      const int fed = feed_forward(name, b_.layer_norm(name + "post_attention_norm", x, true));
      x = b_.add(x, rms_norm_if(c_.output_norms, fed, c_.width));
    }
    return language_head(b_.layer_norm("norm", x, true), table);
  }

 private:
  bool gated() const { return c_.family == Transformer::Family::llama; }
  /// What the fullest rank holds of `whole`.
  Count share(Count whole) const { return (whole + ranks_ - 1) / ranks_; }
  Count head_size() const { return c_.head_size > 0 ? c_.head_size : c_.width / c_.heads; }
  Count key_heads() const { return share(c_.key_heads > 0 ? c_.key_heads : c_.heads); }
  Count query_width() const { return element_count({head_size(), share(c_.heads)}); }
  Count key_width() const { return element_count({head_size(), key_heads()}); }

  int starts_block(int x) {
    b_.at(x).starts_block = true;
    return x;
  }
  /// Each rank has some of the outputs, so the gradients of the shared input must be summed.
  int split_columns(int x) {
    if (ranks_ > 1) b_.at(x).summed_backward = element_count({steps_, c_.width});
    return x;
  }
  /// Each rank has some of the inputs, so the outputs must be summed.
  int split_rows(int x) {
    if (ranks_ > 1) b_.at(x).summed_forward = element_count({steps_, c_.width});
    return x;
  }

  int table(const std::string& name, Count rows) {
    return b_.embedding(name, b_.ids(steps_, rows), rows, c_.width, false);
  }
  int words(const std::string& name) { return split_rows(table(name, share(c_.vocabulary))); }

  int positions(const std::string& name) {
    if (steps_ > c_.positions) {
      throw InputError(fmt::format("{} takes sequences of at most {}, not {}", c_.name, c_.positions, steps_));
    }
    return b_.embedding(name, b_.ids(steps_, c_.positions, true), c_.positions, c_.width, false);
  }

  int rms_norm_if(bool wanted, int x, Count width) {
    if (!wanted) return x;
    return b_.append(b_.at(x).name + "_norm", op::LayerNorm{element_count(b_.shape(x)) / width, width, true}, {x},
                     b_.shape(x));
  }

  int residual(int x, int branch) { return b_.add(x, b_.dropout(branch, dropout_rate)); }

  int attention(const std::string& name, int x, bool bias, bool output_bias, bool causal) {
    const int queries =
        rms_norm_if(c_.head_norms, split_columns(b_.dense(name + "query", x, query_width(), bias)), head_size());
    const int keys = rms_norm_if(c_.head_norms, b_.dense(name + "key", x, key_width(), bias), head_size());
    const int values = b_.dense(name + "value", x, key_width(), bias);
    return mix(name, {queries, keys, values}, output_bias, causal);
  }

  int mix(const std::string& name, std::vector<int> inputs, bool output_bias, bool causal) {
    const int mixed =
        b_.append(name + "attention", op::Attention{steps_, share(c_.heads), key_heads(), head_size(), causal},
                  std::move(inputs), {steps_, query_width()});
    return split_rows(b_.dense(name + "attention_output", mixed, c_.width, output_bias));
  }

  int feed_forward(const std::string& name, int x) {
    if (c_.experts > 1) return experts(name, x);
    const Count inner = share(c_.feed_forward);
    if (!gated()) {
      const int up = b_.activation(split_columns(b_.dense(name + "up", x, inner)), op::Function::gelu);
      return split_rows(b_.dense(name + "down", up, c_.width));
    }
    const int gate = b_.activation(split_columns(b_.dense(name + "gate", x, inner, false)), op::Function::silu);
    return split_rows(
        b_.dense(name + "down", b_.multiply(gate, b_.dense(name + "up", x, inner, false)), c_.width, false));
  }

  /// Every expert's weights count, and each sees its even share of the tokens.
  int experts(const std::string& name, int x) {
    const int router = split_columns(b_.dense(name + "router", x, c_.experts, false));
    const Count tokens = std::max<Count>(1, element_count({steps_, c_.active_experts}) / c_.experts);
    const Names parts = gated() ? Names{".gate", ".down", ".up"} : Names{".down", ".up"};
    const Count inner = element_count({std::ssize(parts), share(c_.feed_forward)});
    int y = x;
    for (Count expert = 0; expert < c_.experts; ++expert) {
      Operator block{fmt::format("{}experts.{}", name, expert),
                     op::Estimated{element_count({tokens, c_.width}), 1, tokens, inner, c_.width, true},
                     {y, router},
                     {},
                     b_.shape(x)};
      for (const std::string& part : parts)
        block.variables.push_back(b_.add_variable({block.name + part, {share(c_.feed_forward), c_.width}}));
      y = b_.append(std::move(block));
    }
    return split_rows(y);
  }

  Graph language_head(int x, int table) {
    const int logits =
        c_.tied_output ? b_.tied_dense("lm_head", x, table) : b_.dense("lm_head", x, share(c_.vocabulary), false);
    const int loss = b_.cross_entropy(split_columns(logits));
    // The logits stay split. For each token the group shares their largest, their sum and the right one's.
    if (ranks_ > 1) b_.at(loss).summed_forward = 3 * steps_;
    return std::move(b_).finish(c_);
  }

  Transformer c_;
  Count steps_;
  int ranks_;
  GraphBuilder b_;
};

}  // namespace

Graph build_transformer(const Transformer& config, Count sequence_length, int tensor_degree) {
  if (config.heads < 1 || config.width < 1 || config.layers < 1) {
    throw InputError("a transformer needs at least one layer, one head and a positive width");
  }
  if (config.layers > 2000 || config.experts > 60'000 / config.layers) {
    throw InputError("past the limit of 2,000 layers or 60,000 experts");
  }
  const bool splits_width = config.family == Transformer::Family::gpt2 && config.head_size == 0;
  if ((splits_width && config.width % config.heads != 0) ||
      (config.key_heads > 0 && config.heads % config.key_heads != 0)) {
    throw InputError(fmt::format("{} heads do not suit a width of {} and {} key heads", config.heads, config.width,
                                 config.key_heads > 0 ? config.key_heads : config.heads));
  }
  Transformer shape = config;
  shape.sequence_length = sequence_length;
  TransformerBuilder builder(std::move(shape), tensor_degree);
  if (config.family == Transformer::Family::bert) return std::move(builder).bert();
  return config.family == Transformer::Family::gpt2 ? std::move(builder).gpt2() : std::move(builder).llama();
}

}  // namespace scalecast

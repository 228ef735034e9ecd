// A Hugging Face config.json. Each family starts from the nearest of our transformers, and is then adjusted.

#include <fmt/core.h>

#include <algorithm>

#include "formats/imported_graph.hpp"
#include "formats/readers.hpp"
#include "model/zoo/transformer.hpp"

namespace scalecast::formats {
namespace {

using Family = Transformer::Family;

const Node& first_of(const Node& config, std::string_view keys) {
  for (const std::string& key : words_of(keys)) {
    if (!config[key].is_null()) return config[key];
  }
  return config[keys];
}

Count required(const Node& config, std::string_view keys) {
  if (first_of(config, keys).is_null())
    config.fail(fmt::format("the configuration has no {}; export this model to ONNX instead", words_of(keys)[0]));
  return whole(first_of(config, keys), 0, 1, 100'000'000);
}

std::optional<Family> family_of(const std::string& type) {
  if (among(type, "bert roberta xlm-roberta camembert distilbert")) return Family::bert;
  if (among(type, "gpt2 gpt_neox opt")) return Family::gpt2;
  if (among(type, "llama mistral mixtral qwen2 qwen2_moe qwen3 qwen3_moe gemma gemma2 phi3 deepseek_v2 deepseek_v3"))
    return Family::llama;
  return {};
}

void read_experts(const Node& config, Transformer& t) {
  t.experts = whole(first_of(config, "num_local_experts num_experts n_routed_experts"), 0, 0);
  t.active_experts = whole(config["num_experts_per_tok"], 2);
  if (t.experts <= 1) return;
  t.shared_experts =
      whole(config["n_shared_experts"], whole(config["shared_expert_intermediate_size"], 0, 0) / t.feed_forward, 0);
  t.dense_feed_forward = whole(config["intermediate_size"], t.feed_forward);
  // Where dense layers lie among the others, they are taken to come first.
  const Count sparse_layers = t.layers / whole(first_of(config, "decoder_sparse_step moe_layer_freq"), 1);
  t.dense_layers = std::min(t.layers, t.layers - sparse_layers + whole(config["first_k_dense_replace"], 0, 0) +
                                          std::ssize(config["mlp_only_layers"].items()));
}

Transformer sizes_of(const Node& config, const std::string& type, Family family) {
  Transformer t{.family = family};
  t.vocabulary = required(config, "vocab_size");
  t.width = required(config, "hidden_size n_embd dim d_model");
  t.layers = required(config, "num_hidden_layers n_layer n_layers");
  t.heads = required(config, "num_attention_heads n_head n_heads");
  t.feed_forward =
      whole(first_of(config, "moe_intermediate_size intermediate_size n_inner ffn_dim hidden_dim"), 4 * t.width);
  t.positions = whole(first_of(config, "max_position_embeddings n_positions n_ctx"), 512) + (type == "opt" ? 2 : 0);
  if (type == "gpt_neox") t.positions = 0;
  t.key_heads = whole(config["num_key_value_heads"], 0);
  t.head_size = whole(config["head_dim"], 0);
  if (t.head_size == 0 && t.width % t.heads != 0)
    config.fail(fmt::format("{} heads do not divide a width of {}", t.heads, t.width));
  t.token_types = whole(config["type_vocab_size"], type == "distilbert" ? 0 : 2, 0);
  t.tied_output = flag_of(config["tie_word_embeddings"],
                          (family != Family::llama && type != "gpt_neox") || type.starts_with("gemma"));
  t.attention_bias = flag_of(config["attention_bias"], type.starts_with("qwen2"));
  t.head_norms = type.starts_with("qwen3");
  t.output_norms = type == "gemma2";
  read_experts(config, t);
  t.key_rank = whole(config["kv_lora_rank"], 0);
  if (t.key_rank == 0) return t;
  t.query_rank = whole(config["q_lora_rank"], 0);
  t.rotary_size = whole(config["qk_rope_head_dim"], 0);
  t.head_size = required(config, "qk_nope_head_dim");
  return t;
}

/// The base model without its loss, and without its pooler unless that is kept, as a graph to add to.
class Adjusted {
 public:
  Adjusted(const Graph& base, const Transformer& sizes, bool keep_pooler) : sizes_(sizes) {
    const size_t end = base.operators().size() - (sizes.family == Family::bert && !keep_pooler ? 5 : 1);
    std::vector<int> moved, variables(base.variables().size(), -1);
    for (size_t i = 0; i < end; ++i) {
      Operator copy = base.operators()[i];
      for (int& input : copy.inputs) input = moved[input];
      for (int& used : copy.variables) {
        if (variables[used] < 0)
          variables[used] = graph.add_variable(base.variables()[used].name, base.variables()[used].shape);
        used = variables[used];
      }
      last = graph.add(copy.name, copy.operation, copy.inputs, copy.variables, copy.output);
      graph.operators[last].starts_block = copy.starts_block;
      moved.push_back(last);
    }
  }

  void dense(const std::string& name, Count units, int weights = -1) {
    const Shape in = graph.operators[last].output;
    if (weights < 0) weights = graph.add_variable(name + ".weight", {units, last_size(in)});
    last = graph.add(name, op::Dense{rows_in(in), last_size(in), units}, {last},
                     {weights, graph.add_variable(name + ".bias", {units})}, extended(all_but_last(in), units));
  }

  void masked_word_head() {
    dense("head.transform", sizes_.width);
    const Shape shape = graph.operators[last].output;
    last = graph.add("activation", op::Activation{element_count(shape), op::Function::gelu}, {last}, {}, shape);
    norm("head.norm", sizes_.width);
    const auto words = std::ranges::find(graph.variables, "embeddings.word.weight", &Variable::name);
    dense("head.decoder", sizes_.vocabulary,
          sizes_.tied_output ? static_cast<int>(words - graph.variables.begin()) : -1);
  }

  ImportedGraph graph;
  int last = -1;

 private:
  void norm(const std::string& name, Count width) {
    const Shape shape = graph.operators[last].output;
    const std::vector<int> used{graph.add_variable(name + ".weight", {width}),
                                graph.add_variable(name + ".bias", {width})};
    last = graph.add(name, op::LayerNorm{element_count(shape) / width, width}, {last}, used, shape);
  }

  const Transformer& sizes_;
};

}  // namespace

Reading read_hugging_face(const Node& document, const Source& source) {
  const Node& config = document["text_config"].is_map() ? document["text_config"] : document;
  if (first_of(config, "model_type architectures hidden_size n_embd").is_null()) return {};
  if (flag_of(document["is_encoder_decoder"], false))
    document.fail("an encoder-decoder's configuration is not read; export the model to ONNX instead");
  const std::string type = lower(trim(text_of(config["model_type"]))),
                    architecture = text_of(document.at("architectures.0"));
  const std::string head = canonical_name(architecture);
  const Family guess =
      !config["type_vocab_size"].is_null() ? Family::bert
      : !first_of(config, "rms_norm_eps num_key_value_heads").is_null() || text_of(config["hidden_act"]) == "silu"
          ? Family::llama
          : Family::gpt2;
  Transformer sizes = sizes_of(config, type, family_of(type).value_or(guess));
  sizes.name = source.stem() == "config" && !type.empty() ? printable(type) : source.stem();
  const bool bert = sizes.family == Family::bert;
  const Count usual = std::min<Count>(bert                           ? 128
                                      : sizes.family == Family::gpt2 ? 1024
                                                                     : 2048,
                                      sizes.positions > 0 ? sizes.positions : 1024);
  const Count steps = source.sequence_length > 0 ? source.sequence_length : usual;

  const bool masked = head.ends_with("formaskedlm") || head.ends_with("forpretraining"),
             classifies = head.ends_with("forsequenceclassification");
  const bool by_token = head.ends_with("fortokenclassification") || head.ends_with("forquestionanswering");
  const Graph base = build_transformer(sizes, steps);
  Adjusted model(base, sizes, classifies || (!masked && !by_token && type != "distilbert"));
  if (bert && masked) model.masked_word_head();
  if (bert && (classifies || by_token))
    model.dense("classifier", config["id2label"].is_map() ? std::max<Count>(1, std::ssize(config["id2label"].entries()))
                                                          : whole(config["num_labels"], 2));

  ImportedGraph& graph = model.graph;
  if (!family_of(type)) {
    graph.note(
        fmt::format("{}, so it is read as {}; the count of parameters may be somewhat off.",
                    type.empty() ? "The file names no model type" : "The model type " + quote(type) + " is not known",
                    bert                           ? "BERT"
                    : sizes.family == Family::gpt2 ? "GPT-2"
                                                   : "Llama"));
  }
  if (head.ends_with("forpretraining")) graph.note("The pooler and the next-sentence head are left out.");
  if (!bert && !head.empty() && !head.ends_with("lm") && !head.ends_with("lmheadmodel"))
    graph.note(quote(architecture) + " is read as a language model.");
  if (bert && !head.empty() && !head.ends_with("model") && !masked && !classifies && !by_token) {
    graph.note("The head of " + quote(architecture) + " is not known, and is left out.");
  }
  if (&config != &document) graph.note("Only the text model is counted.");
  if (source.sequence_length == 0)
    graph.note(fmt::format("Sequences of {} tokens are assumed; training.sequence_length sets that.", steps));
  if (sizes.experts > 1)
    graph.note(
        fmt::format("All {} experts' weights count, and each token passes {}.", sizes.experts, sizes.active_experts));
  const Count classes = last_size(graph.operators[model.last].output);
  Graph read = std::move(graph).finish(sizes.name, model.last, classes, "");
  // A decoder has nothing added to its shape, and so can be built again in a tensor group's parts.
  if (!bert) read = {sizes.name, base.operators(), base.variables(), read.notes(), base.transformer()};
  Imported imported{FileKind::model, "Hugging Face config", std::move(read)};
  imported.set("training.sequence_length", steps, "assumed");
  imported.set("training.optimizer", "adam", "assumed: usual for transformers");
  return imported;
}

}  // namespace scalecast::formats

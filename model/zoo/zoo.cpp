#include "model/zoo/zoo.hpp"

#include "model/graph_builder.hpp"
#include "model/zoo/images.hpp"
#include "model/zoo/transformer.hpp"

namespace scalecast {
namespace {

using Family = Transformer::Family;

Graph bert(const char* name, Count width, Count layers, Count steps) {
  return build_transformer({name, Family::bert, 30522, width, layers, width / 64, 4 * width, 512}, steps);
}

Graph gpt2(const char* name, Count width, Count layers, Count steps) {
  return build_transformer({name, Family::gpt2, 50257, width, layers, width / 64, 4 * width, 1024}, steps);
}

Graph llama3_8b(Count steps) {
  Transformer config{"llama3-8b", Family::llama, 128256, 4096, 32, 32, 14336};
  config.key_heads = 8;
  config.tied_output = false;
  return build_transformer(config, steps);
}

/// The medium model of Zaremba et al. 2014 (arXiv:1409.2329), with PyTorch's two biases in each LSTM.
Graph lstm_language_model(Count steps) {
  constexpr Count words = 10000;
  constexpr Count width = 650;
  GraphBuilder b("lstm");
  int x = b.dropout(b.embedding("embedding", b.ids(steps, words), words, width, false), 0.5);
  for (const char* name : {"lstm.0", "lstm.1"}) x = b.dropout(b.lstm(name, x, width), 0.5);
  b.cross_entropy(b.dense("decoder", x, words));
  return std::move(b).finish();
}

/// The towers of Cheng et al. 2016 (arXiv:1606.07792) on 13 numbers and 26 categories, hashed into one table each side.
Graph wide_and_deep(Count /*steps*/) {
  constexpr Count buckets = 1'000'000;
  GraphBuilder b("wide-and-deep");
  const int ids = b.ids(26, buckets);
  const int wide = b.global_average("wide.sum", b.embedding("wide", ids, buckets, 2, true));
  int x = b.flatten(b.embedding("deep.embedding", ids, buckets, 32, true));
  x = b.concatenate({x, b.input({13})});
  for (const Count units : {1024, 512, 256}) {
    x = b.activation(b.dense("deep." + std::to_string(units), x, units), op::Function::relu);
  }
  b.cross_entropy(b.add(wide, b.dense("deep.output", x, 2)));
  return std::move(b).finish();
}

}  // namespace

const std::vector<BuiltInModel>& built_in_models() {
  static const std::vector<BuiltInModel> models = {
      {"alexnet", "AlexNet, 224 x 224 images", 0, [](Count) { return alexnet(); }},
      {"vgg16", "VGG-16, 224 x 224 images", 0, [](Count) { return vgg16(); }},
      {"resnet18", "ResNet-18, 224 x 224 images", 0,
       [](Count) {
         return resnet("resnet18", {2, 2, 2, 2}, false);
       }},
      {"resnet50", "ResNet-50 v1.5", 0,
       [](Count) {
         return resnet("resnet50", {3, 4, 6, 3}, true);
       }},
      {"resnet101", "ResNet-101 v1.5", 0,
       [](Count) {
         return resnet("resnet101", {3, 4, 23, 3}, true);
       }},
      {"resnet152", "ResNet-152 v1.5", 0,
       [](Count) {
         return resnet("resnet152", {3, 8, 36, 3}, true);
       }},
      {"inception3", "Inception v3, 299 x 299 images", 0, [](Count) { return inception3(); }},
      {"bert-base", "BERT base with its pooler", 128, [](Count steps) { return bert("bert-base", 768, 12, steps); }},
      {"bert-large", "BERT large with its pooler", 128,
       [](Count steps) { return bert("bert-large", 1024, 24, steps); }},
      {"gpt2", "GPT-2 small", 1024, [](Count steps) { return gpt2("gpt2", 768, 12, steps); }},
      {"gpt2-large", "GPT-2 large", 1024, [](Count steps) { return gpt2("gpt2-large", 1280, 36, steps); }},
      {"llama3-8b", "Llama 3 8B", 2048, llama3_8b},
      {"lstm", "Two-layer LSTM language model", 35, lstm_language_model},
      {"wide-and-deep", "Recommender with sparse tables", 0, wide_and_deep},
  };
  return models;
}

const BuiltInModel* find_built_in_model(std::string_view name) {
  std::string wanted = canonical_name(name);
  if (wanted == "inceptionv3") wanted = "inception3";
  if (wanted == "widedeep") wanted = "wideanddeep";
  if (wanted == "lstmlm") wanted = "lstm";
  for (const BuiltInModel& model : built_in_models()) {
    if (canonical_name(model.name) == wanted) return &model;
  }
  return nullptr;
}

Graph built_in_model(std::string_view name, Count sequence_length) {
  if (const BuiltInModel* model = find_built_in_model(name)) {
    return model->build(sequence_length > 0 ? sequence_length : model->sequence_length);
  }
  Names names;
  for (const BuiltInModel& model : built_in_models()) names.push_back(model.name);
  throw InputError("unknown model " + quote(name) + suggestion(name, names));
}

}  // namespace scalecast

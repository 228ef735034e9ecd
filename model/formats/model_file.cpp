#include "model/formats/model_file.hpp"

#include <filesystem>

#include "core/yaml.hpp"
#include "model/scenario/layers.hpp"

namespace scalecast {

Graph read_model_file(const std::string& path, Count /*sequence_length*/) {
  return model_from_layer_file(read_yaml(path), std::filesystem::path(path).stem().string());
}

}  // namespace scalecast

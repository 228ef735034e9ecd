#pragma once

#include <string>
#include <vector>

#include "core/document.hpp"

namespace scalecast {

/// Every document of decoded YAML or JSON text, with anchors and merge keys expanded. Refuses repeated keys, and text
/// past the limits: 16 MiB, 64 levels, 500,000 values after expansion, 2,000 keys in one mapping.
std::vector<Node> parse_yaml_documents(const std::string& text, const std::string& file);
/// The one document of `text`; null if there is none.
Node parse_yaml(const std::string& text, const std::string& file);
Node read_yaml(const std::string& path);

/// Block style, ending in a newline.
std::string to_yaml(const Node& node);
/// On one line, as `--set` takes it.
std::string to_flow_yaml(const Node& node);

}  // namespace scalecast

#pragma once

#include <functional>
#include <streambuf>

#include "core/document.hpp"

namespace scalecast {

/// Whether a finished value was consumed, and so stays out of the tree. `path` holds the keys that lead to it, with
/// an empty one for each list.
using JsonFilter = std::function<bool(const std::vector<std::string>& path, const Node& value)>;

/// Streams JSON into a tree; of repeated keys the first counts. The limits are 100 levels, 2,000,000 values held at
/// once and 16 MiB in one value. Errors give the line, and never the text, which may be secret.
Node parse_json(std::streambuf& text, const std::string& file, const JsonFilter& filter = {});
Node parse_json(const std::string& text, const std::string& file);

}  // namespace scalecast

#pragma once

// Short ways to write a scenario's settings.

#include <algorithm>

#include "formats/scenario_file.hpp"

namespace scalecast {

inline Setting setting_of(const std::string& key, const std::string& value) { return {key, Node::scalar(value)}; }
inline Setting setting_of(const std::string& key, Count value) { return setting_of(key, std::to_string(value)); }

/// A later setting takes the place of an earlier one of its key.
inline Settings operator+(Settings first, const Settings& more) {
  for (const Setting& later : more) {
    std::erase_if(first, [&](const Setting& earlier) { return earlier.key == later.key; });
    first.push_back(later);
  }
  return first;
}

inline bool sets(const Settings& settings, std::string_view key) {
  return std::ranges::any_of(settings, [&](const Setting& setting) { return same_key(setting.key, key); });
}

}  // namespace scalecast

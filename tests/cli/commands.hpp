#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "core/files.hpp"
#include "core/names.hpp"
#include "tests/support/support.hpp"

namespace scalecast::testing {

using Json = nlohmann::json;

/// The --json result of a command on a scenario, each change being one --set.
inline Json result_of(const std::string& command, const std::string& path, const Names& changes = {},
                      Names flags = {}) {
  flags.insert(flags.begin(), {command, path, "--json"});
  for (const std::string& change : changes) flags.insert(flags.end(), {"--set", change});
  return run_scalecast(flags).json();
}

inline Names as_changes(const Json& set) {
  Names changes;
  for (const auto& [key, value] : set.items()) changes.push_back(key + "=" + value.dump());
  return changes;
}

inline double speed(const Json& result) { return result.at("samples_per_second"); }

/// In a folder of the source tree and below it, in order.
inline Names files_under(const std::string& folder, const std::string& extension) {
  Names paths;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(source_path(folder))) {
    if (entry.path().extension() == extension) paths.push_back(entry.path().string());
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

}  // namespace scalecast::testing

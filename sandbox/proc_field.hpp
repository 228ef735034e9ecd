#pragma once

#include <fstream>
#include <string>

namespace scalecast::sandbox {

/// The number after `label` in a file such as /proc/1/status, in decimal or with a leading 0 in octal. 0 if absent.
inline int proc_field(const std::string& path, std::string_view label) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(label)) return std::stoi(line.substr(label.size()), nullptr, 0);
  }
  return 0;
}

}  // namespace scalecast::sandbox

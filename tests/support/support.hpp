#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace scalecast::testing {

using ::testing::HasSubstr;
using ::testing::Not;

/// A folder that goes away with its content.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  std::string path(const std::string& name) const { return folder_ + "/" + name; }
  /// Returns the file's path.
  std::string write(const std::string& name, const std::string& content) const;

 private:
  std::string folder_;
};

struct Finished {
  int status;
  std::string out, err;

  /// Parses `out`. Include <nlohmann/json.hpp> to use it.
  nlohmann::json json() const;
};

Finished run_shell(const std::string& command);
/// Runs the built program.
Finished run_scalecast(const std::vector<std::string>& arguments);

std::string program_path();
std::string source_path(const std::string& relative);

/// The message of the InputError that `work` throws, or "no error".
std::string input_error(const std::function<void()>& work);

}  // namespace scalecast::testing

#pragma once

// What worked in the last release must keep working. These tests drive only the built program, and compare it with
// what the release did, as recorded under data/. Add to those records freely; removing from one breaks users.

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "core/files.hpp"
#include "core/text.hpp"
#include "tests/support/support.hpp"

namespace scalecast::testing {

using Json = nlohmann::json;

inline Json recorded(const std::string& name) {
  return Json::parse(read_text(source_path("tests/release/data/" + name)));
}

/// A file with one JSON document on each line.
inline std::vector<Json> recorded_lines(const std::string& name) {
  std::vector<Json> documents;
  for (const std::string& line : split(read_text(source_path("tests/release/data/" + name)), '\n')) {
    if (!trim(line).empty()) documents.push_back(Json::parse(line));
  }
  return documents;
}

/// A copy of data/ to run commands in, so that they read as a user would type them.
class Workspace : public Scratch {
 public:
  Workspace() { std::filesystem::copy(source_path("tests/release/data"), path("")); }

  /// `arguments` are split by the shell.
  Finished run(const std::string& arguments) const {
    return run_shell("cd " + shell_word(path("")) + " && " + shell_word(program_path()) + " " + arguments);
  }

  /// What a command printed. The test fails unless the command succeeds.
  std::string output(const std::string& arguments) const {
    const Finished finished = run(arguments);
    EXPECT_EQ(finished.status, 0) << arguments << "\n" << finished.err;
    return finished.out;
  }

  Json result(const std::string& arguments) const { return Json::parse(output(arguments + " --json")); }

  double speed(const std::string& arguments) const {
    return result("simulate --no-advice " + arguments).at("samples_per_second");
  }

  std::string read(const std::string& name) const { return read_file(path(name), mib(64)); }
};

}  // namespace scalecast::testing

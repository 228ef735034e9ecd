#pragma once

#include "tests/cli/commands.hpp"

namespace scalecast::testing {

/// A folder in which a user writes files and runs commands.
class JobFolder {
 public:
  JobFolder() = default;
  explicit JobFolder(const std::string& scenario) { write("job.yaml", scenario); }

  void write(const std::string& name, const std::string& text) const { folder_.write(name, text); }
  std::string read(const std::string& name) const { return read_text(folder_.path(name)); }
  bool has(const std::string& name) const { return std::filesystem::exists(folder_.path(name)); }

  Finished run(const std::string& words) const {
    return run_shell("cd " + shell_word(folder_.path("")) + " && " + shell_word(program_path()) + " " + words);
  }
  Json json(const std::string& words) const { return run(words + " --json").json(); }
  Json simulate(const std::string& flags = "") const { return json("simulate job.yaml --no-advice " + flags); }
  /// One line of the job as it was understood.
  std::string understood(const std::string& line, const std::string& flags = "") const {
    return simulate(flags)["job"][line];
  }
  /// The error of a command that must stop with status 2 and print no result.
  std::string refusal(const std::string& words) const {
    const Finished finished = run(words);
    EXPECT_EQ(finished.status, 2) << words;
    EXPECT_EQ(finished.out, "") << words;
    return finished.err;
  }

 private:
  Scratch folder_;
};

inline double range_ratio(const Json& result) {
  return result["samples_per_second_range"][1].get<double>() / result["samples_per_second_range"][0].get<double>();
}

}  // namespace scalecast::testing

#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace scalecast {

/// Runs the user's command with `python_path` first on its PYTHONPATH, until it ends or `finished` says so. Whatever it
/// started is ended with it. Returns how it failed, such as "exit status 1", or nothing if it did not.
/// On Ctrl-C it throws, and leaves the signal in `interruption` for the caller to raise once it has cleaned up.
std::optional<std::string> run_script(const std::vector<std::string>& command, const std::string& python_path,
                                      const std::function<bool()>& finished, int& interruption);

}  // namespace scalecast

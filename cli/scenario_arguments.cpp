#include "cli/scenario_arguments.hpp"

#include "core/files.hpp"
#include "scenario/profiled_kernels.hpp"

namespace scalecast {

ScenarioFile scenario_argument(const Arguments& arguments) {
  Settings settings;
  for (const std::string& text : arguments.all("set")) settings.push_back(parse_setting(text));
  return ScenarioFile::read(arguments.text("scenario"), settings);
}

std::optional<Profile> profile_argument(const Arguments& arguments, const ScenarioFile& file) {
  const std::optional<std::string> path = arguments.has("profile") ? arguments.text("profile") : file.profile_path();
  return path ? std::optional(read_profile(*path)) : std::nullopt;
}

std::optional<Profile> adopt_profile(const Arguments& arguments, ScenarioFile& file) {
  std::optional<Profile> profile = profile_argument(arguments, file);
  if (profile && profile->compute && profile->compute->device != "cpu")
    file.set_profiled_gpu(profiled_gpu(*profile->compute, {}));
  return profile;
}

std::uint64_t seed_argument(const Arguments& arguments) { return arguments.count("seed", 0, 0, 1'000'000'000'000'000); }

void check_outputs(const Arguments& arguments, const ScenarioFile& file, const std::vector<std::string>& options) {
  std::vector<std::string> taken = file.input_paths();
  for (const char* input : {"profile", "shards"}) {
    for (const std::string& path : arguments.all(input)) taken.push_back(path);
  }
  for (const std::string& option : options) {
    if (!arguments.has(option)) continue;
    check_output_path(arguments.text(option), taken);
    taken.push_back(arguments.text(option));
  }
}

}  // namespace scalecast

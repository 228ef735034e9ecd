#include <fmt/core.h>

#include "cli/handlers.hpp"
#include "cli/scenario_arguments.hpp"
#include "core/files.hpp"
#include "core/yaml.hpp"
#include "reports/choice_report.hpp"
#include "reports/cluster_export.hpp"
#include "reports/html/report.hpp"
#include "reports/shards.hpp"

namespace scalecast {
namespace {

constexpr int goal_not_met = 3;

/// Shard N is shard 0, so that arrays may count from either.
void read_shard(const Arguments& arguments, SearchOptions& options) {
  arguments.parsed("shard", [&](const std::string& text) {
    const Names parts = split(text, '/');
    const Count count = parts.size() == 2 ? parse_count(parts[1]) : 0;
    const Count index = parse_count(parts[0]);
    if (count < 1 || count > 100'000 || index < 0 || index > count)
      throw InputError("write it as I/N, with I from 1 to N and N at most 100,000");
    options.shards = count;
    return options.shard = index % count;
  });
  for (const char* other : {"merge", "csv", "html", "export"}) {
    if (arguments.has(other))
      throw InputError({"--shard"}, fmt::format("a shard concludes nothing, so --{} belongs to the merge", other));
  }
}

}  // namespace

int choose_command(const Arguments& arguments) {
  const ScenarioFile file = scenario_argument(arguments);
  check_outputs(arguments, file, {"csv", "html", "output"});
  if (arguments.has("output") && !arguments.has("export"))
    throw InputError({"--output"}, "names the file for --export, which is missing");
  if (arguments.has("merge") != arguments.has("shards"))
    throw InputError("choose takes one scenario, and with --merge the shards' files after it");
  const std::optional<Profile> profile = profile_argument(arguments, file);
  const std::string inputs =
      to_yaml(file.document()) + (profile ? to_json(*profile) : "") + std::to_string(seed_argument(arguments));
  SearchOptions options{.exhaustive = arguments.has("exhaustive")};
  if (arguments.has("shard")) read_shard(arguments, options);
  const MergedShards merged = read_shards(arguments.all("shards"), inputs);
  if (arguments.has("merge")) options.only = merged.finalists;

  const Predictor predictor(file, profile, {.seed = seed_argument(arguments)});
  if (arguments.has("shard")) {
    fmt::print("{}", shard_text(search(predictor, options), options, inputs));
    return 0;
  }
  Choice choice = choose(predictor, options);
  if (arguments.has("merge")) choice.simulated = merged.simulated;
  std::string exported;
  if (arguments.has("export") && choice.goal_met) {
    exported = export_cluster(choice.candidates[0].prediction.scenario, file.catalog(), arguments.text("export"));
    if (arguments.has("output")) write_file(arguments.text("output"), exported);
  }
  if (arguments.has("csv")) write_file(arguments.text("csv"), choice_csv(choice));
  if (arguments.has("html")) {
    const Scaling scaling = scaling_around(predictor, choice.candidates[0].prediction.scenario);
    write_file(arguments.text("html"), choice_html(choice, scaling, {arguments.words, file}));
  }
  if (arguments.has("json")) {
    fmt::print("{}", choice_json_text(choice, exported));
  } else if (arguments.has("export") && !arguments.has("output")) {
    fmt::print(stderr, "{}\n", choice.verdict);
    fmt::print("{}", exported);
  } else {
    fmt::print("{}", choice_text(choice));
  }
  return choice.goal_met ? 0 : goal_not_met;
}

}  // namespace scalecast

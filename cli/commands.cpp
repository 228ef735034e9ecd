#include "cli/command.hpp"
#include "cli/handlers.hpp"

namespace scalecast {
namespace {

const Option scenario{.flags = "scenario", .value = "FILE", .help = "The scenario, in YAML", .required = true};
const Option set{.flags = "--set", .value = "KEY=VALUE", .help = "Change one setting; repeatable", .repeatable = true};
const Option json{"--json", "", "Print one JSON document"};
const Option profile{"--profile", "FILE", "Measurements from calibrate or init"};
const Option seed{"--seed", "N", "Of all that is random (default 0)"};
const Option trace{"--trace", "FILE", "Write a timeline for Perfetto"};

Command calibrate() {
  return {"calibrate",
          "Measure the model's kernels and transfers here",
          "scalecast calibrate job.yaml -o profile.json --device cuda",
          {scenario,
           set,
           json,
           {"-o,--output", "FILE", "The profile to write", {}, false, true},
           {"--device", "DEVICE", "What to measure (default cpu)", {"cpu", "cuda"}},
           {"--budget", "TIME", "The most time to take (default 2m)"}},
          runtime_command};
}

Command doctor() {
  return {
      "doctor", "Show what this machine can do, and check its devices", "scalecast doctor", {json}, runtime_command};
}

Command run() {
  return {"run",
          "Train for real, and compare with the prediction",
          "scalecast run job.yaml --device replay --shape-links --steps 20",
          {scenario, set, json, profile, seed, trace},
          runtime_command};
}

}  // namespace

const std::vector<Command>& commands() {
  static const std::vector<Command> all = {
      calibrate(),
      run(),
      doctor(),
  };
  return all;
}

}  // namespace scalecast

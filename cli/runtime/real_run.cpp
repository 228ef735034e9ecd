#include "cli/runtime/real_run.hpp"

#include <fmt/core.h>

#include "cli/scenario_arguments.hpp"

namespace scalecast {

Rehearsal rehearsal_argument(const Arguments& arguments, Links links) {
  const RunRequest request{arguments.text("device", "cpu"), links, arguments.count("steps", 30, 1, 10'000'000),
                           seed_argument(arguments)};
  const ScenarioFile file = scenario_argument(arguments);
  check_outputs(arguments, file, {"trace", "save-weights"});
  if (arguments.has("save-weights") && request.device == "replay") {
    throw InputError({"--save-weights"}, "a replay trains nothing; use --device cpu or cuda");
  }
  Rehearsal rehearsal = plan_rehearsal(file.resolve(), profile_argument(arguments, file), request);
  rehearsal.job.traced = arguments.has("trace");
  rehearsal.job.weights_path = arguments.text("save-weights");
  return rehearsal;
}

void predict_and_run(const Arguments& /*arguments*/, Rehearsal& rehearsal, const std::function<RunResult()>& run) {
  const RunResult result = run();
  fmt::print("Measured {} samples/s.\n{}\n", show_number(result.measured.samples_per_second),
             join(rehearsal.notes, "\n"));
}

}  // namespace scalecast

#include "cli/runtime/handlers.hpp"
#include "cli/runtime/real_run.hpp"
#include "exec/local/local_run.hpp"

namespace scalecast {

int run_command(const Arguments& arguments) {
  const bool shaped = arguments.has("shape-links");
  Rehearsal rehearsal = rehearsal_argument(arguments, shaped ? Links::shaped : Links::loopback);
  predict_and_run(arguments, rehearsal, [&] {
    RunResult result = run_locally(rehearsal.job, shaped);
    note_contention(rehearsal, result.measured);
    return result;
  });
  return 0;
}

}  // namespace scalecast

// The bundle's `check` script, beside stand-ins for the programs that it starts.

#include <fmt/core.h>

#include "core/files.hpp"
#include "tests/support/support.hpp"

namespace scalecast::testing {
namespace {

Finished run_check(const Scratch& bundle, const std::string& environment) {
  bundle.write("check", read_text(source_path("scripts/bundled/check.sh")));
  bundle.write("scalecast", R"(#!/bin/sh
case "$*" in
  doctor) echo "139 of 140 conformance checks passed"; exit 1 ;;
  calibrate*) for last; do :; done; echo profile >"$last" ;;
  run*gpt2-fp32*) echo "error: out of memory" >&2; exit 1 ;;
  run*) echo '{"measured": {"samples_per_second": 100.0}, "predicted": {"samples_per_second": 7}}' ;;
  measure*bert-base\ 64*) echo "the script failed" >&2; exit 1 ;;
  measure*--\ python3\ *torch_models.py*) echo '{"samples_per_second": 112.2}' ;;
  simulate*) echo '{"samples_per_second": 104.5, "samples_per_second_range": [1, 2]}' ;;
esac
)");
  bundle.write("python3", "#!/bin/sh\necho '{\"samples_per_second\": 110}'\n");
  return run_shell(fmt::format("cd '{}' && chmod +x check scalecast python3 && PATH=\"$PWD:$PATH\" {} ./check cuda",
                               bundle.path(""), environment));
}

TEST(BundleCheck, GoesOnAfterFailuresAndSetsTheSpeedsSideBySide) {
  const Scratch bundle;
  const Finished done = run_check(bundle, "");
  EXPECT_EQ(done.status, 1);
  EXPECT_EQ(read_text(bundle.path("results/failures.txt")),
            "doctor: status 1; \ngpt2-fp32.run: status 1; error: out of memory\n"
            "bert-base-fp32.measure: status 1; the script failed\n");
  for (const std::string model : {"resnet50", "bert-base", "gpt2"}) {
    for (const char* precision : {"fp32", "bf16"})
      EXPECT_EQ(read_text(bundle.path(fmt::format("results/{}-{}.json", model, precision))), "profile\n");
  }
  EXPECT_THAT(done.out, ::testing::ContainsRegex("resnet50 bf16 +100.0 +110.0 +1.10 +\\+4.5% +-5.0% +\\+2.0%"));
  EXPECT_THAT(done.out, ::testing::ContainsRegex("gpt2 fp32 +- +110.0 +- +- +-5.0%"));
}

TEST(BundleCheck, StartsNothingOnceItsTimeIsUp) {
  const Scratch bundle;
  EXPECT_THAT(run_check(bundle, "CHECK_SECONDS=0").err, HasSubstr("bert-base-fp32.calibrate: skipped"));
}

}  // namespace
}  // namespace scalecast::testing

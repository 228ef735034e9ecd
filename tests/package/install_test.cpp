#include "core/files.hpp"
#include "core/text.hpp"
#include "tests/support/support.hpp"

namespace scalecast::testing {
namespace {

/// What bash offers for the last of `words`, one a line.
std::string completions(const std::string& words) {
  return run_shell(
             "bash -c " +
             shell_word("source <(" + shell_word(program_path()) + " completion); COMP_WORDS=(scalecast " + words +
                        "); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _scalecast; printf '%s\\n' \"${COMPREPLY[@]}\""))
      .out;
}

TEST(Completion, OffersCommandsOptionsAndTheirValues) {
  EXPECT_EQ(completions("sim"), "simulate\n");
  EXPECT_EQ(completions("run job.yaml --sh"), "--shape-links\n");
  EXPECT_EQ(completions("run job.yaml --device c"), "cpu\ncuda\n");
  EXPECT_EQ(completions("run --profile ''"), "\n");
}

TEST(Manual, HasEveryCommandWithItsOptionsAndAnExample) {
  const std::string page = run_scalecast({"manual"}).out;
  EXPECT_THAT(page, ::testing::StartsWith(".TH SCALECAST 1"));
  for (const std::string& command : split(trim(completions("''")), '\n')) {
    EXPECT_THAT(page, HasSubstr(".SS \\&scalecast " + command));
    EXPECT_THAT(run_scalecast({command, "--help"}).out, HasSubstr("Example:"));
  }
  EXPECT_THAT(page, HasSubstr("\\-\\-shape\\-links"));
}

TEST(Installation, WorksAwayFromTheCheckout) {
  const Scratch scratch;
  const Finished installed = run_shell("cmake --install " + shell_word(beside(program_path(), ".")) + " --prefix " +
                                       shell_word(scratch.path("prefix")));
  ASSERT_EQ(installed.status, 0) << installed.err;
  scratch.write("job.yaml",
                "model: {parameters: 1M}\ntraining: {batch_size: 8, strategy: allreduce}\ncluster: {workers: {count: "
                "2, gpu: V100}}\n");
  for (const char* command :
       {"scalecast --version", "scalecast simulate job.yaml --html report.html",
        "scalecast run job.yaml --device replay --steps 3", "ls prefix/share/scalecast/scenarios/*.yaml",
        "ls prefix/share/man/man1/scalecast.1 prefix/share/bash-completion/completions/scalecast"}) {
    const Finished done =
        run_shell("cd " + shell_word(scratch.path("")) + " && PATH=$PWD/prefix/bin:$PATH && " + command);
    EXPECT_EQ(done.status, 0) << command << ": " << done.err;
  }
}

TEST(Installation, ThePackageNamesTheLibrariesThatItNeeds) {
  if (run_shell("command -v dpkg").status != 0) GTEST_SKIP() << "this is not Debian";
  const Scratch scratch;
  const Finished packed =
      run_shell("cd " + shell_word(scratch.path("")) + " && cpack -B . --config " +
                shell_word(beside(program_path(), "CPackConfig.cmake")) + " >&2 && dpkg -f scalecast_*.deb Depends");
  ASSERT_EQ(packed.status, 0) << packed.err;
  EXPECT_THAT(packed.out, ::testing::AllOf(HasSubstr("libsimgrid"), HasSubstr("libgrpc"), Not(HasSubstr("cuda"))));
}

}  // namespace
}  // namespace scalecast::testing

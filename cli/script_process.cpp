#include "cli/script_process.hpp"

#include <fmt/core.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <utility>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace scalecast {
namespace {

constexpr timespec tick_length{0, 100'000'000};

std::vector<pid_t> own_children() {
  std::vector<pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    std::string line, state;
    std::getline(std::ifstream(entry.path() / "stat"), line);
    pid_t parent = 0;
    std::istringstream(line.substr(line.rfind(')') + 1)) >> state >> parent;
    if (parent == ::getpid()) children.push_back(std::stoi(line));
  }
  return children;
}

/// Launchers put their workers in sessions of their own, so no process group holds them all. Orphans come to us
/// instead.
class Descendants {
 public:
  Descendants() {
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    std::signal(SIGCHLD, SIG_DFL);
    sigemptyset(&awaited_);
    for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGHUP}) {
      struct sigaction action {};
      ::sigaction(signal, nullptr, &action);
      if (action.sa_handler != SIG_IGN) sigaddset(&awaited_, signal);
    }
    ::pthread_sigmask(SIG_BLOCK, &awaited_, &previous_mask_);
    inherited_ = own_children();
  }
  Descendants(const Descendants&) = delete;
  Descendants& operator=(const Descendants&) = delete;

  /// Parents go first, so that none reports its workers' end as a crash.
  ~Descendants() {
    for (bool any = true; std::exchange(any, false);) {
      for (const pid_t child : own_children()) {
        if (std::ranges::count(inherited_, child) > 0 || ::kill(child, SIGKILL) != 0) continue;
        TEMP_FAILURE_RETRY(::waitpid(child, nullptr, 0));
        any = true;
      }
    }
    ::pthread_sigmask(SIG_SETMASK, &previous_mask_, nullptr);
  }

  /// What it prints goes to stderr, which leaves stdout to the result.
  pid_t start(std::vector<std::string> words) const {
    std::vector<char*> pointers;
    for (std::string& word : words) pointers.push_back(word.data());
    pointers.push_back(nullptr);
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    ::posix_spawnattr_init(&attributes);
    ::posix_spawnattr_setsigmask(&attributes, &previous_mask_);
    ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    pid_t id = 0;
    const int error = ::posix_spawnp(&id, pointers[0], &actions, &attributes, pointers.data(), environ);
    ::posix_spawnattr_destroy(&attributes);
    ::posix_spawn_file_actions_destroy(&actions);
    if (error == 0) return id;
    throw InputError(fmt::format("cannot start {}: {}{}", quote(words[0]), std::strerror(error),
                                 words[0].ends_with(".py") ? "; put `python` before it" : ""));
  }

  /// The signal that asks us to end, or 0 after a short while.
  int pause() const {
    const int signal = ::sigtimedwait(&awaited_, nullptr, &tick_length);
    return signal > 0 && signal != SIGCHLD ? signal : 0;
  }

 private:
  sigset_t awaited_, previous_mask_;
  std::vector<pid_t> inherited_;  ///< From a shell that became this program.
};

}  // namespace

std::optional<std::string> run_script(const std::vector<std::string>& command, const std::string& python_path,
                                      const std::function<bool()>& finished, int& interruption) {
  const char* given = std::getenv("PYTHONPATH");
  ::setenv("PYTHONPATH", (given != nullptr && *given != 0 ? python_path + ":" + given : python_path).c_str(), 1);
  const Descendants descendants;
  const pid_t script = descendants.start(command);
  while (!finished()) {
    interruption = descendants.pause();
    if (interruption != 0) throw RunError("interrupted");
    int status = 0;
    if (::waitpid(script, &status, WNOHANG) != script) continue;
    if (WIFSIGNALED(status)) return fmt::format("signal {} ({})", WTERMSIG(status), ::strsignal(WTERMSIG(status)));
    return WEXITSTATUS(status) == 0 ? std::nullopt : std::optional(fmt::format("exit status {}", WEXITSTATUS(status)));
  }
  return {};
}

}  // namespace scalecast

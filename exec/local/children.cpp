#include "exec/local/children.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstring>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace scalecast {
namespace {

constexpr timespec tick_length{0, 100'000'000};
constexpr int longest_stop_ticks = 75;  // Somewhat longer than a stopped node's peers wait for it.
constexpr int failed = 1, bad_input = 2;

std::string content(const Descriptor& file) {
  std::string text;
  ::lseek(file.get(), 0, SEEK_SET);
  while (file.read_some(text) > 0) continue;
  return text;
}

int perform(const std::function<std::string()>& work, const Descriptor& result) {
  try {
    return result.write_all(work()) ? 0 : failed;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return dynamic_cast<const InputError*>(&error) != nullptr ? bad_input : failed;
  }
}

/// What a child printed, without the program's name, which the parent's own message will carry.
std::string reason_in(std::string printed) {
  const std::string prefix = "scalecast: ";
  if (const size_t at = printed.rfind(prefix); at != std::string::npos) printed.erase(0, at + prefix.size());
  return std::string(trim(printed));
}

}  // namespace

Children::Children() {
  std::signal(SIGCHLD, SIG_DFL);  // If our own parent ignored it, children would vanish without a status.
  sigemptyset(&awaited_);
  for (const int signal : {SIGCHLD, SIGINT, SIGTERM}) sigaddset(&awaited_, signal);
  ::pthread_sigmask(SIG_BLOCK, &awaited_, &previous_mask_);
}

Children::~Children() {
  kill_all();
  ::pthread_sigmask(SIG_SETMASK, &previous_mask_, nullptr);
}

void Children::start(const std::string& name, const std::string& label, const std::function<std::string()>& work) {
  Child child{name, 0, Descriptor(::memfd_create("result", MFD_CLOEXEC)),
              Descriptor(::memfd_create("errors", MFD_CLOEXEC))};
  const pid_t parent = ::getpid();
  std::fflush(nullptr);
  child.id = child.result.valid() && child.errors.valid() ? ::fork() : -1;
  if (child.id < 0) throw RunError(fmt::format("cannot start {}: {}", name, std::strerror(errno)));
  if (child.id == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (::getppid() != parent) std::_Exit(failed);
    ::prctl(PR_SET_NAME, label.c_str());
    ::pthread_sigmask(SIG_SETMASK, &previous_mask_, nullptr);
    ::dup2(child.errors.get(), STDERR_FILENO);
    std::_Exit(perform(work, child.result));
  }
  children_.push_back(std::move(child));
}

std::vector<std::string> Children::wait(const std::function<void()>& tick) {
  // Signals come first: Ctrl-C also reaches the children, whose deaths are then no news.
  do {
    const int signal = ::sigtimedwait(&awaited_, nullptr, &tick_length);
    if (signal == SIGINT || signal == SIGTERM) {
      kill_all();
      std::raise(signal);  // Delivered when the destructor unblocks it.
      throw RunError("interrupted");
    }
    tick();
  } while (check());
  std::vector<std::string> results;
  for (const Child& child : children_) {
    results.push_back(content(child.result));
    std::fputs(content(child.errors).c_str(), stderr);
  }
  return results;
}

bool Children::check() {
  for (Child& child : children_) {
    int status = 0;
    while (child.id != 0 && ::waitpid(child.id, &status, WNOHANG | WUNTRACED | WCONTINUED) == child.id) {
      child.stopped = WIFSTOPPED(status);
      if (child.stopped || WIFCONTINUED(status)) continue;
      child.id = 0;
      child.status = status;
    }
    child.stopped_ticks = child.stopped ? child.stopped_ticks + 1 : 0;
  }
  // A killed child is the cause of whatever the others report.
  for (const Child& child : children_) {
    if (WIFSIGNALED(child.status)) {
      const std::string last_words = reason_in(content(child.errors));
      throw RunError(fmt::format("{} was ended by signal {} ({}){}", child.name, WTERMSIG(child.status),
                                 ::strsignal(WTERMSIG(child.status)), last_words.empty() ? "" : ": " + last_words));
    }
    if (child.stopped_ticks > longest_stop_ticks) throw RunError(child.name + " is frozen: a signal stopped it");
  }
  for (const int status : {bad_input, failed}) {
    for (const Child& child : children_) {
      if (WEXITSTATUS(child.status) == 0 || (status == bad_input && WEXITSTATUS(child.status) != status)) continue;
      const std::string reason = reason_in(content(child.errors));
      if (status == bad_input) throw InputError(reason);
      throw RunError(reason.empty() ? child.name + " failed" : reason);
    }
  }
  return std::ranges::any_of(children_, [](const Child& child) { return child.id != 0; });
}

void Children::kill_all() {
  for (const Child& child : children_) {
    if (child.id != 0) ::kill(child.id, SIGKILL);
  }
  for (Child& child : children_) {
    if (child.id != 0) TEMP_FAILURE_RETRY(::waitpid(child.id, nullptr, 0));
    child.id = 0;
  }
}

}  // namespace scalecast

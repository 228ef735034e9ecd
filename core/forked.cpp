#include "core/forked.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <list>

#include "core/descriptor.hpp"
#include "core/errors.hpp"

namespace scalecast {
namespace {

enum class Outcome : char { value, input_error, run_error };

/// Runs every `stride`-th item from `next`, and sends each result as a frame.
class Child {
 public:
  Child(size_t first, size_t stride, size_t count, const std::function<std::string(size_t)>& work) : next(first) {
    int ends[2];
    if (::pipe2(ends, O_CLOEXEC) != 0) throw RunError(std::string("cannot make a pipe: ") + std::strerror(errno));
    output = Descriptor(ends[0]);
    const Descriptor sink(ends[1]);
    const pid_t parent = ::getpid();
    std::fflush(nullptr);  // Or the child may print what the parent has buffered.
    pid_ = ::fork();
    if (pid_ < 0) throw RunError(std::string("cannot start a process: ") + std::strerror(errno));
    if (pid_ > 0) return;
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (size_t index = first; index < count && ::getppid() == parent; index += stride) {
      if (!sink.write_all(Packer().put(attempt(work, index)).bytes())) break;
    }
    ::_exit(0);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (pid_ > 0) ::kill(pid_, SIGKILL);
    wait();
  }

  /// How it ended, in words.
  std::string wait() {
    int status = 0;
    if (pid_ > 0) TEMP_FAILURE_RETRY(::waitpid(pid_, &status, 0));
    pid_ = 0;
    return WIFSIGNALED(status) ? ::strsignal(WTERMSIG(status)) : "exit status " + std::to_string(WEXITSTATUS(status));
  }

  /// The next whole frame, or nothing.
  std::string take_frame() {
    if (received.size() < sizeof(size_t)) return {};
    const auto length = Unpacker(received).get<size_t>();
    if (received.size() < sizeof(size_t) + length) return {};
    std::string frame = received.substr(sizeof(size_t), length);
    received.erase(0, sizeof(size_t) + length);
    return frame;
  }

  size_t next;
  Descriptor output;
  std::string received;

 private:
  static std::string attempt(const std::function<std::string(size_t)>& work, size_t index) {
    try {
      return static_cast<char>(Outcome::value) + work(index);
    } catch (const InputError& error) {
      return static_cast<char>(Outcome::input_error) + std::string(error.what());
    } catch (const std::exception& error) {
      return static_cast<char>(Outcome::run_error) + std::string(error.what());
    }
  }

  pid_t pid_ = 0;
};

std::vector<std::string> collect_frames(size_t count, const std::function<std::string(size_t)>& work,
                                        const std::function<void(size_t)>& progress) {
  const size_t stride = count <= 1 ? 1 : std::min<size_t>(count, available_cores());
  std::vector<std::string> frames(count);
  std::list<Child> children;
  for (size_t first = 0; first < std::min(stride, count); ++first) children.emplace_back(first, stride, count, work);
  for (size_t done = 0; !children.empty();) {
    std::vector<pollfd> watched;
    for (const Child& child : children) watched.push_back({child.output.get(), POLLIN, 0});
    TEMP_FAILURE_RETRY(::poll(watched.data(), watched.size(), -1));
    auto child = children.begin();
    for (const pollfd& watch : watched) {
      const bool ended = watch.revents != 0 && child->output.read_some(child->received) <= 0;
      for (std::string frame; !(frame = child->take_frame()).empty(); child->next += stride, ++done) {
        frames[child->next] = std::move(frame);
      }
      if (ended && child->next < count) {  // It died on that item; a new child takes the rest.
        frames[child->next] = static_cast<char>(Outcome::run_error) + ("a child process died: " + child->wait());
        ++done;
        if (child->next + stride < count) children.emplace_back(child->next + stride, stride, count, work);
      }
      child = ended ? children.erase(child) : std::next(child);
    }
    if (progress) progress(done);
  }
  return frames;
}

}  // namespace

std::string run_forked(const std::function<std::string()>& work) {
  const std::string frame = collect_frames(1, [&](size_t) { return work(); }, {})[0];
  if (frame[0] == static_cast<char>(Outcome::input_error)) throw InputError(frame.substr(1));
  if (frame[0] == static_cast<char>(Outcome::run_error)) throw RunError(frame.substr(1));
  return frame.substr(1);
}

std::vector<ForkedResult> map_forked(size_t count, const std::function<std::string(size_t)>& work,
                                     const std::function<void(size_t)>& progress) {
  std::vector<ForkedResult> results;
  for (const std::string& frame : collect_frames(count, work, progress)) {
    const bool succeeded = frame[0] == static_cast<char>(Outcome::value);
    results.push_back(succeeded ? ForkedResult{frame.substr(1), ""} : ForkedResult{"", frame.substr(1)});
  }
  return results;
}

int available_cores() {
  cpu_set_t allowed;
  int cores = ::sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  double quota = 0, period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0) {
    cores = std::clamp(static_cast<int>(quota / period), 1, cores);
  }
  return cores;
}

}  // namespace scalecast

#pragma once

#include <csignal>
#include <functional>
#include <string>
#include <vector>

#include "core/descriptor.hpp"
#include "core/units.hpp"

namespace scalecast {

/// Forked processes that succeed or fail together, and never outlive their parent. The parent must not have used gRPC.
class Children {
 public:
  Children();
  Children(const Children&) = delete;
  Children& operator=(const Children&) = delete;
  /// Kills those that still run.
  ~Children();

  /// `label` is what ps and top show, in at most 15 letters.
  void start(const std::string& name, const std::string& label, const std::function<std::string()>& work);

  /// What each `work` returned. Throws as soon as one fails, is killed or stays stopped, with its reason.
  /// On Ctrl-C it ends them all before the signal takes its course. `tick` is called several times a second.
  std::vector<std::string> wait(const std::function<void()>& tick = [] {});

 private:
  struct Child {
    std::string name;
    pid_t id = 0;  ///< 0 once it is reaped.
    Descriptor result, errors;
    int status = 0;
    bool stopped = false;
    int stopped_ticks = 0;
  };

  /// Whether any still runs.
  bool check();
  void kill_all();

  std::vector<Child> children_;
  sigset_t awaited_, previous_mask_;
};

}  // namespace scalecast

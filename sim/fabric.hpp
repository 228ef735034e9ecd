#pragma once

#include <functional>
#include <memory>
#include <vector>

namespace scalecast {

/// Links and processors that SimGrid shares out fairly, and its clock. This is the only code that knows SimGrid, which
/// allows one simulation a process: call `prepare`, fork, and make one Fabric in the child.
///
/// Work of weight w stands for w alike that run at once, and gets their shares together.
class Fabric {
 public:
  using Done = std::function<void()>;

  /// Starts the engine once, so that each child finds it ready. It starts no thread and keeps no signal.
  static void prepare();

  Fabric();
  Fabric(const Fabric&) = delete;
  Fabric& operator=(const Fabric&) = delete;
  ~Fabric();

  /// Resources are numbered from 0, links and processors together.
  int add_link(double bytes_per_second);
  int add_processor(double cores);
  int add_route(const std::vector<int>& links, double weight);
  /// Ends the building.
  void seal();

  void set_capacity(int resource, double capacity);
  void send(int route, double bytes, Done done);
  void compute(int processor, double core_seconds, double weight, double most_cores, Done done);
  void call_at(double time, Done done);

  double now() const;
  /// Until nothing is left to happen. Callbacks may start more work.
  void run();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace scalecast

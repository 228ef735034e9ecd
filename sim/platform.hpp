#pragma once

#include <functional>
#include <vector>

#include "sim/fabric.hpp"
#include "sim/simulate.hpp"

namespace scalecast {

/// A moment, with the chain of causes that led to it.
using Moment = int;
using Then = std::function<void(Moment)>;

/// The fabric with a name on every resource. Each piece of work extends the chain of the moment that started it, so
/// the chain of a step's last moment is its critical path.
class Platform {
 public:
  struct Resource {
    int cause;
    double capacity;
    bool shared;        ///< Workers compete for it.
    double load = 0;    ///< All that was asked of it.
    double active = 0;  ///< The weight of the flows on it now.
    int flows = 0;
    double busy = 0;  ///< The time for which it had any flow.
    double available = capacity;
  };

  Platform() { segments_.push_back({0, -1, 0}); }

  int cause(const Cause& wanted);
  const Cause& named(int index) const { return causes_[index]; }
  int add_link(const Cause& name, double capacity, bool shared = false);
  int add_processor(const Cause& name, double cores);
  /// Of several links that are equally full, the earlier takes the blame.
  int add_route(std::vector<int> links, double weight);
  void seal() { fabric_.seal(); }

  std::vector<Resource>& resources() { return resources_; }
  void leave_available(int resource, double share);

  double now() const { return fabric_.now(); }
  void run() { fabric_.run(); }
  double time_of(Moment moment) const { return segments_[moment].end; }
  /// The moment `end`, with the time since `from` put down to `blamed`.
  Moment extend(Moment from, int blamed, double end);

  void wait_until(double end, Moment from, int blamed, Then then);
  void wait(double duration, Moment from, int blamed, Then then) {
    wait_until(now() + duration, from, blamed, std::move(then));
  }
  /// Calls `then` at the time of `moment`.
  void reach(Moment moment, Then then);
  void send(int route, double bytes, Moment from, Then then);
  void compute(int processor, double core_seconds, double weight, double most_cores, Moment from, Then then);

  /// Seconds for each cause between `since` and `last`.
  std::vector<Delay> critical_path(Moment last, double since) const;

 private:
  struct Segment {
    Moment before;
    int cause;
    double end;
  };
  struct Route {
    std::vector<int> links;
    double weight;
  };

  /// The link that gives a flow the least, and how much.
  std::pair<double, int> tightest(const Route& route) const;

  Fabric fabric_;
  std::vector<Cause> causes_;
  std::vector<Resource> resources_;
  std::vector<Route> routes_;
  std::vector<Segment> segments_;
};

/// Calls `then` at the last of `count` calls, with that call's moment.
Then after_all(int count, Then then);

}  // namespace scalecast

#pragma once

// Pulls and pushes: the links between workers and servers, the servers' cores, and their counters.

#include <map>
#include <vector>

#include "sim/worker.hpp"

namespace scalecast {

class ServerSide {
 public:
  ServerSide(const Simulation& simulation, const Layout& layout, const Jobs& jobs, Platform& platform);

  /// Called with the number of synchronous updates, each time that every server has applied one more.
  std::function<void(Count, Moment)> on_update;
  Count updates() const { return updates_; }

  /// Holds a pull until its server's counter allows it.
  void admit(Worker& worker, const Job& job, Moment from, Then then);
  /// `sent` frees the lane, and `done` follows when the answer or acknowledgement is back.
  void transfer(Worker& worker, int job, Moment from, Then sent, Then done);
  void dispatch(const Worker& worker, Moment from, Then then);

  /// Load that each step of each worker puts on a resource without passing it: on a machine that both trains and
  /// serves, each role fills the other's link.
  std::vector<std::pair<int, double>> load_of_colocation() const;

 private:
  struct Duplex {
    int out = -1, in = -1;
  };
  struct Connection {
    double pairs = 0;                ///< Of a worker and a server on different machines.
    std::vector<int> pushes, pulls;  ///< Routes that differ only in their share of a busy link.
  };
  struct Held {
    Count threshold;
    Then then;
  };
  struct Server {
    Duplex link;
    int cores = -1;
    Count counter = 0;
    std::vector<Held> held;
    int push_jobs = 0;
    std::map<Count, int> progress;  ///< By step: updates applied, or workers' pushes taken.
  };
  struct Gathering {
    Count step = 0;
    int gradients = 0;
  };
  struct Local {
    Duplex link;
    Queue software, to_host, to_device;
  };

  Duplex add_duplex(const Cause& named, double capacity, bool shared);
  void add_servers();
  void connect(int worker, int server);
  double copy_time(const Worker& worker, const Job& job) const;
  /// Brings a gradient from the GPUs to the host, or weights the other way.
  void copy(Worker& worker, const Job& job, Moment from, Then then);
  void receive_gradient(Worker& worker, int job, Moment from, Then acknowledge);
  void update(const Job& job, double weight, Moment from, Then then);
  void advance(int server, Count step, int needed, Moment moment);

  const Simulation& simulation_;
  const Cluster& cluster_;
  const Layout& layout_;
  const Jobs& jobs_;
  const Costs& costs_;
  Platform& platform_;
  bool in_process_;
  std::vector<Server> servers_;
  std::vector<Local> locals_;
  std::vector<Connection> connections_;
  std::map<int, Duplex> racks_;
  std::vector<Gathering> gatherings_;  ///< By job.
  int coordinator_ = -1;
  int latency_cause_, software_cause_, copy_cause_;
  Count updates_ = 0;
};

}  // namespace scalecast

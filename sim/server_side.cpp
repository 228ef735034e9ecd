#include "sim/server_side.hpp"

#include <cmath>
#include <limits>

namespace scalecast {

using enum BottleneckKind;

ServerSide::ServerSide(const Simulation& simulation, const Layout& layout, const Jobs& jobs, Platform& platform)
    : simulation_(simulation),
      cluster_(simulation.scenario.cluster),
      layout_(layout),
      jobs_(jobs),
      costs_(simulation.groups[0].costs),
      platform_(platform),
      in_process_(cluster_.worker_count() == 1 && cluster_.servers.location != ServerLocation::dedicated &&
                  framework_named(simulation.scenario.training.framework).local_servers_in_process),
      gatherings_(jobs.all.size()),
      latency_cause_(platform.cause({worker_network, "network latency"})),
      software_cause_(platform.cause({worker_network, "the workers' messaging software"})),
      copy_cause_(platform.cause({interconnect, "copies between host and GPU"})) {
  if (layout.servers.empty()) return;
  add_servers();
  for (const WorkerClass& workers : layout.workers) {
    const double capacity = cluster_.workers[workers.group].bandwidth.value * costs_.link_efficiency * workers.count;
    locals_.push_back({add_duplex({worker_network, "the workers' links"}, capacity, false)});
    for (size_t server = 0; server < servers_.size(); ++server)
      connect(static_cast<int>(locals_.size()) - 1, static_cast<int>(server));
  }
  if (simulation.scenario.training.steps_per_execution > 0)
    coordinator_ = platform.add_processor({coordinator, "the coordinator"}, 1);
}

ServerSide::Duplex ServerSide::add_duplex(const Cause& named, double capacity, bool shared) {
  return {platform_.add_link(named, capacity, shared), platform_.add_link(named, capacity, shared)};
}

void ServerSide::add_servers() {
  const bool dedicated = cluster_.servers.location == ServerLocation::dedicated;
  std::map<int, Duplex> machines;
  for (const ServerClass& members : layout_.servers) {
    const int first = members.servers[0];
    const std::string name = "server " + std::to_string(first);
    if (!machines.contains(members.machine)) {
      const Bandwidth rate = dedicated ? cluster_.servers.bandwidth : cluster_.group_of(members.machine).bandwidth;
      machines[members.machine] = add_duplex({server_network, name + "'s link", first},
                                             rate.value * costs_.link_efficiency * members.count, true);
    }
    Server& server = servers_.emplace_back();
    server.link = machines[members.machine];
    server.cores = platform_.add_processor({server_cpu, name + "'s cores", first}, members.cores * members.count);
    server.push_jobs = static_cast<int>(jobs_.lanes[2 * servers_.size() + 1].size());
  }
}

void ServerSide::connect(int worker, int server) {
  const WorkerClass& workers = layout_.workers[worker];
  const ServerClass& members = layout_.servers[server];
  const Machines& group = cluster_.workers[workers.group];
  const bool colocated = cluster_.servers.location != ServerLocation::dedicated;
  // A lone representative is on one of the class's machines as often as any worker is.
  const double beside = !colocated ? 0
                        : layout_.mode == Layout::Mode::among_others
                            ? static_cast<double>(members.count) / cluster_.worker_count()
                        : workers.host_of >= 0 && layout_.servers[workers.host_of].machine == members.machine ? 1
                                                                                                              : 0;
  Connection& connection = connections_.emplace_back();
  connection.pairs = workers.count * (members.count - beside);
  if (connection.pairs <= 0) return;

  std::vector<int> pushes, pulls;
  const auto at_server = [&](const Duplex& link) {
    pushes.push_back(link.in);
    pulls.push_back(link.out);
  };
  const auto at_worker = [&](const Duplex& link) { at_server({link.in, link.out}); };
  at_server(servers_[server].link);
  if (workers.host_of >= 0) at_worker(servers_[workers.host_of].link);
  at_worker(locals_[worker].link);
  const Network& network = cluster_.network;
  if (racks_matter(cluster_) && workers.machine / network.rack_size != members.machine / network.rack_size) {
    const auto uplink = [&](int machine) {
      const auto [place, fresh] = racks_.try_emplace(machine / network.rack_size);
      const double capacity =
          cluster_.workers[0].bandwidth.value * costs_.link_efficiency * network.rack_size / network.oversubscription;
      if (fresh) place->second = add_duplex({worker_network, "the racks' uplinks"}, capacity, true);
      return place->second;
    };
    at_server(uplink(members.machine));
    at_worker(uplink(workers.machine));
  }
  if (const auto limit = group.flow_limit ? group.flow_limit : cluster_.servers.flow_limit) {
    const double processes = static_cast<double>(members.servers.size()) / members.count;
    const double capacity =
        limit->value * costs_.link_efficiency * std::max(1, network.streams) * connection.pairs * processes;
    at_worker(add_duplex({worker_network, "the limit on one TCP connection"}, capacity, false));
  }
  // Competing TCP connections never get quite equal shares, and that is what makes asynchronous workers drift apart.
  const bool drifts = layout_.mode == Layout::Mode::each_worker && !simulation_.plan.synchronous() && costs_.drift > 1;
  for (const double share :
       drifts ? std::vector{1.0, std::cbrt(costs_.drift), std::pow(costs_.drift, 2 / 3.0), costs_.drift}
              : std::vector{1.0}) {
    connection.pushes.push_back(platform_.add_route(pushes, connection.pairs * share));
    connection.pulls.push_back(platform_.add_route(pulls, connection.pairs * share));
  }
}

double ServerSide::copy_time(const Worker& worker, const Job& job) const {
  const WorkerGroup& group = cluster_.workers[worker.of.group];
  if (group.gpus == 0) return 0;
  const Costs& costs = simulation_.groups[worker.of.group].costs;
  const double bytes = job.bytes() * layout_.servers[job.server_class].count;
  const double gpus = group.gpus;
  const double bus = costs.bus_rate * (group.peer_to_peer ? 1 : costs.no_peer_share);
  if (!in_process_) return bytes * ((gpus - 1) / gpus / bus + 1 / costs.host_link_rate);
  if (cluster_.servers.location == ServerLocation::worker_gpus) return bytes * (gpus - 1) / gpus / bus;
  return bytes * std::max(1 / costs.host_link_rate, gpus / costs.host_rate);  // Every GPU copies its own.
}

void ServerSide::copy(Worker& worker, const Job& job, Moment from, Then then) {
  const double duration = copy_time(worker, job);
  if (duration < 1e-9) return then(from);
  Local& local = locals_[worker.index];
  const Moment end =
      (job.kind() == TaskKind::push ? local.to_host : local.to_device).serve(platform_, from, copy_cause_, duration);
  const bool reduces = cluster_.workers[worker.of.group].gpus > 1;
  if (reduces) worker.exchanging.start(platform_.now());
  platform_.reach(end, [this, &worker, reduces, then = std::move(then)](Moment moment) {
    if (reduces) worker.exchanging.stop(platform_.now());
    then(moment);
  });
}

void ServerSide::admit(Worker& worker, const Job& job, Moment from, Then then) {
  const std::optional<Wait>& wait = simulation_.plan.server.before_pull;
  if (!wait || layout_.mode == Layout::Mode::among_others) return then(from);
  Server& server = servers_[job.server_class];
  const Count threshold = wait->threshold(worker.step);
  if (server.counter >= threshold) return then(from);
  server.held.push_back({threshold, std::move(then)});
}

void ServerSide::transfer(Worker& worker, int job, Moment from, Then sent, Then done) {
  const Job& what = jobs_.all[job];
  const ServerClass& members = layout_.servers[what.server_class];
  const Connection& connection = connections_[worker.index * servers_.size() + what.server_class];
  const bool push = what.kind() == TaskKind::push;
  const double pairs = static_cast<double>(worker.of.count) * members.count;
  const double round_trip = connection.pairs > 0 ? 2 * cluster_.network.latency.value : 0;
  worker.bytes += what.bytes() * members.count;

  // Copies to and from the GPUs run beside the transfer, except that a message travels only once it is whole.
  const double last_copy = in_process_ ? 0 : copy_time(worker, what) / std::max(1.0, what.messages * members.count);
  const bool sends_ids = !push && what.ids > 0;
  const Then part = after_all(
      4 + (sends_ids ? 1 : 0), [=, this, &worker, sent = std::move(sent), done = std::move(done)](Moment moment) {
        const Moment copied = platform_.extend(moment, copy_cause_, platform_.now() + last_copy);
        platform_.wait_until(platform_.time_of(copied) + round_trip, copied, latency_cause_,
                             [=, this, &worker](Moment arrived) {
                               push ? receive_gradient(worker, job, arrived, done) : done(arrived);
                             });
        sent(moment);
      });
  copy(worker, what, from, part);
  const auto send = [&](const std::vector<int>& routes, double bytes) {
    if (routes.empty()) return part(from);
    const size_t place = (worker.luck >> (push ? 0 : 8)) % routes.size();
    platform_.send(routes[place], bytes * connection.pairs, from, part);
  };
  send(push ? connection.pushes : connection.pulls, push ? what.bytes() : what.values);
  if (sends_ids) send(connection.pushes, what.ids);

  // The software at both ends works while the bytes travel.
  const double serving = in_process_ ? 0 : what.messages * costs_.server_message + what.bytes() / costs_.server_rate;
  platform_.compute(servers_[what.server_class].cores, serving * pairs, pairs, members.cores * pairs, from, part);
  const double asking =
      in_process_ ? 0 : (what.messages * costs_.worker_message + what.bytes() / costs_.worker_rate) * members.count;
  platform_.reach(locals_[worker.index].software.serve(platform_, from, software_cause_, asking), part);
}

void ServerSide::update(const Job& job, double weight, Moment from, Then then) {
  const ServerClass& members = layout_.servers[job.server_class];
  const bool on_gpus = cluster_.servers.location == ServerLocation::worker_gpus;
  const double passes = (3 + 2 * state_slots(simulation_.scenario.training.optimizer)) / 3.0;
  const double pairs = weight * members.count;
  const double work = on_gpus ? 0 : job.updated * passes / costs_.update_rate * pairs;
  platform_.compute(servers_[job.server_class].cores, work, pairs, members.cores * pairs, from, std::move(then));
}

void ServerSide::receive_gradient(Worker& worker, int job, Moment from, Then acknowledge) {
  const Job& what = jobs_.all[job];
  const ServerRole& role = simulation_.plan.server;
  const int push_jobs = servers_[what.server_class].push_jobs;
  const Count step = worker.step;
  if (!role.fresh_only) {
    update(what, worker.of.count, from, [=, this, &what, acknowledge = std::move(acknowledge)](Moment moment) {
      if (simulation_.plan.server.before_pull)
        advance(what.server_class, step, push_jobs * static_cast<int>(layout_.workers.size()), moment);
      acknowledge(moment);
    });
    return;
  }
  Gathering& gathering = gatherings_[job];
  if (step == gathering.step && (gathering.gradients += worker.of.count) >= role.quorum) {
    gathering = {step + 1, 0};
    update(what, 1, from, [=, this, &what](Moment moment) { advance(what.server_class, step, push_jobs, moment); });
  }
  acknowledge(from);
}

void ServerSide::advance(int server, Count step, int needed, Moment moment) {
  Server& state = servers_[server];
  ++state.progress[step];
  for (auto next = state.progress.begin();
       next != state.progress.end() && next->first == state.counter && next->second == needed;) {
    next = state.progress.erase(next);
    ++state.counter;
  }
  Count least = std::numeric_limits<Count>::max();
  for (const Server& other : servers_) least = other.push_jobs > 0 ? std::min(least, other.counter) : least;
  if (simulation_.plan.synchronous() && least > updates_) on_update(updates_ = least, moment);
  const auto released = std::stable_partition(state.held.begin(), state.held.end(),
                                              [&](const Held& held) { return held.threshold > state.counter; });
  const std::vector<Held> ready(std::make_move_iterator(released), std::make_move_iterator(state.held.end()));
  state.held.erase(released, state.held.end());
  for (const Held& held : ready) held.then(moment);
}

void ServerSide::dispatch(const Worker& worker, Moment from, Then then) {
  const double work = costs_.dispatch / simulation_.scenario.training.steps_per_execution * worker.of.count;
  platform_.compute(coordinator_, work, worker.of.count, 1, from, std::move(then));
}

std::vector<std::pair<int, double>> ServerSide::load_of_colocation() const {
  if (cluster_.servers.location == ServerLocation::dedicated) return {};
  const double workers = cluster_.worker_count();
  const double each_way = simulation_.plan.payload_per_step().value / 2 * (workers - 1) / workers;
  std::vector<std::pair<int, double>> loads;
  const auto add = [&](const Duplex& link, double machines) {
    for (const int direction : {link.in, link.out}) loads.emplace_back(direction, each_way * machines / workers);
  };
  for (size_t index = 0; index < servers_.size(); ++index) add(servers_[index].link, layout_.servers[index].count);
  if (cluster_.servers.count >= workers) add(locals_[0].link, 1);
  return loads;
}

}  // namespace scalecast

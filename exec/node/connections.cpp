#include "exec/node/connections.hpp"

#include <fmt/core.h>

#include <set>

#include "core/progress.hpp"

namespace scalecast {
namespace {

constexpr int heartbeat_lane = -2;

Address listening_address(const Membership& membership) {
  if (membership.listen) return *membership.listen;
  const Address& own = membership.nodes[membership.rank];
  return own.numeric() || own.loopback() ? own : Address{"0.0.0.0", own.port};
}

}  // namespace

struct Connections::Route {
  int from, to, lane;

  std::string purpose() const { return fmt::format("{} to {} on {}", from, to, lane); }
};

Connections::Connections(const RunJob& job, const Membership& membership)
    : job_(job),
      membership_(membership),
      fingerprint_(job.fingerprint()),
      listener_(listening_address(membership), membership.credentials, fingerprint_),
      watch_(job.name(membership.rank)) {}

std::vector<Connections::Route> Connections::routes() const {
  const StepPlan& plan = job_.plan;
  std::map<int, int> server_of_lane;
  for (const Task& task : plan.tasks) {
    const bool collective = task.kind == TaskKind::all_reduce || task.kind == TaskKind::all_gather;
    if (task.server >= 0 || (collective && plan.workers > 1)) server_of_lane[task.lane] = task.server;
  }
  std::vector<Route> all;
  std::set<std::pair<int, int>> watched;
  const auto add = [&](int from, int to, int lane) {
    if (watched.insert(std::minmax(from, to)).second) all.push_back({from, to, heartbeat_lane});
    all.push_back({from, to, lane});
  };
  for (int rank = 1; rank < job_.nodes(); ++rank) add(rank, 0, control_lane);
  for (int worker = 0; worker < plan.workers; ++worker) {
    for (const auto& [lane, server] : server_of_lane) {
      add(worker, server >= 0 ? plan.workers + server : (worker + 1) % plan.workers, lane);
    }
  }
  return all;
}

std::string Connections::describe(int rank) const {
  return fmt::format("{} ({})", job_.name(rank), membership_.nodes[rank].text());
}

void Connections::open() {
  const Seconds deadline = steady_now() + membership_.startup_limit;
  const std::jthread dialler([&] { watch_.guard([&] { dial_all(deadline); }); });
  watch_.guard([&] { accept_all(deadline); });
}

void Connections::dial_all(Seconds deadline) {
  for (const Route& route : routes()) {
    if (route.from != membership_.rank) continue;
    keep(dialled_, route.to, route.lane,
         dial(describe(route.to), membership_.nodes[route.to], membership_.credentials, {fingerprint_, route.purpose()},
              deadline));
  }
}

void Connections::accept_all(Seconds deadline) {
  std::map<std::string, Route> awaited;
  for (const Route& route : routes()) {
    if (route.to == membership_.rank) awaited.emplace(route.purpose(), route);
  }
  std::string hint;
  while (!awaited.empty()) {
    if (steady_now() >= deadline) {
      std::set<std::string> absent;
      for (const auto& [purpose, route] : awaited) absent.insert(describe(route.from));
      throw RunError(fmt::format("{} did not connect within the start-up limit of {}{}",
                                 join({absent.begin(), absent.end()}, ", "), show(membership_.startup_limit), hint));
    }
    auto caller =
        listener_.accept(deadline - steady_now(), [&](const std::string& key) { return awaited.contains(key); });
    if (!caller) continue;
    const auto found = awaited.find(caller->purpose);
    if (caller->stream) {
      caller->stream->peer = describe(found->second.from);
      keep(accepted_, found->second.from, found->second.lane, std::move(caller->stream));
      awaited.erase(found);
    } else if (caller->knew_token && found != awaited.end()) {
      throw RunError("refused " + describe(found->second.from) + ": " + caller->refusal);
    } else {  // A stranger must not be able to end the run.
      hint = "; a caller was refused because " + caller->refusal;
    }
  }
}

void Connections::keep(Wires& wires, int rank, int lane, std::unique_ptr<Stream> stream) {
  if (lane == heartbeat_lane) return watch_.add(std::move(stream));
  wires.try_emplace({rank, lane}, std::move(stream), job_.plan.wire_precision);
}

}  // namespace scalecast

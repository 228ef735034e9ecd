#include "sim/fabric.hpp"

#include <algorithm>
#include <cmath>
#include <csignal>
#include <simgrid/kernel/Timer.hpp>
#include <simgrid/s4u/Comm.hpp>
#include <simgrid/s4u/Engine.hpp>
#include <simgrid/s4u/Exec.hpp>
#include <simgrid/s4u/Host.hpp>
#include <simgrid/s4u/NetZone.hpp>
#include <unordered_map>

// It needs the macros of the headers above.
#include <simgrid/version.h>

#if SIMGRID_VERSION >= 33400
#error "scalecast is written for SimGrid 3.32, as in Debian 12; later versions renamed the calls in this file"
#endif

namespace scalecast {
namespace {

namespace s4u = simgrid::s4u;

// SimGrid's precisions are absolute, so processors count in nanoseconds of one core.
constexpr double units_per_core = 1e9;

/// SimGrid aborts on a rate that is zero or not a number.
double usable(double rate) { return rate >= 1e-3 ? std::min(rate, 1e24) : 1e-3; }

}  // namespace

struct Fabric::State {
  struct Resource {
    s4u::Link* link = nullptr;
    s4u::Host* host = nullptr;
    double cores = 0;
    double scale = 1;  ///< Work is stretched by this when a processor has less than its built capacity.
  };
  struct Running {
    s4u::ActivityPtr activity;
    Done done;
  };

  s4u::NetZone* zone = s4u::create_star_zone("cluster");
  s4u::Host* sink = zone->create_host("sink", 1);
  std::vector<Resource> resources;
  std::vector<s4u::Host*> sources;  ///< One for each route.
  std::unordered_map<const s4u::Activity*, Running> running;
  int names = 0;

  std::string name() { return std::to_string(names++); }
};

void Fabric::prepare() {
  if (s4u::Engine::has_instance()) return;
  constexpr int signals[] = {SIGINT, SIGSEGV, SIGBUS};
  struct sigaction ours[std::size(signals)];
  for (size_t i = 0; i < std::size(signals); ++i) ::sigaction(signals[i], nullptr, &ours[i]);
  // Plain max-min sharing. A route's latency is only its weight here, so it is scaled down to no time at all.
  std::vector<std::string> words = {"scalecast",
                                    "--log=root.thres:critical",
                                    "--cfg=network/model:CM02",
                                    "--cfg=network/crosstraffic:0",
                                    "--cfg=network/TCP-gamma:0",
                                    "--cfg=network/latency-factor:1e-13",
                                    "--cfg=surf/precision:1e-10",
                                    "--cfg=debug/clean-atexit:no"};
  std::vector<char*> argv;
  for (std::string& word : words) argv.push_back(word.data());
  int argc = static_cast<int>(argv.size());
  argv.push_back(nullptr);
  [[maybe_unused]] static const s4u::Engine* const engine = new s4u::Engine(&argc, argv.data());
  for (size_t i = 0; i < std::size(signals); ++i) ::sigaction(signals[i], &ours[i], nullptr);
}

Fabric::Fabric() : state_(std::make_unique<State>()) {
  state_->zone->add_route(state_->sink->get_netpoint(), nullptr, nullptr, nullptr, {}, true);
  s4u::Activity::on_completion_cb([this](const s4u::Activity& activity) {
    auto entry = state_->running.extract(&activity);
    if (entry.empty()) return;
    // The callback waits for the engine's next round, because SimGrid is still using the activity.
    call_at(now(), [kept = std::move(entry.mapped())] { kept.done(); });
  });
}

Fabric::~Fabric() = default;

int Fabric::add_link(double bytes_per_second) {
  state_->resources.push_back({.link = state_->zone->create_link(state_->name(), usable(bytes_per_second))->seal()});
  return static_cast<int>(state_->resources.size()) - 1;
}

int Fabric::add_processor(double cores) {
  s4u::Host* host = state_->zone->create_host(state_->name(), usable(cores * units_per_core))->seal();
  state_->resources.push_back({.host = host, .cores = cores});
  return static_cast<int>(state_->resources.size()) - 1;
}

int Fabric::add_route(const std::vector<int>& links, double weight) {
  // CM02 shares a link in inverse proportion to the routes' latencies.
  s4u::Link* priority = state_->zone->create_link(state_->name(), usable(1e24));
  priority->set_latency(1 / weight)->set_sharing_policy(s4u::Link::SharingPolicy::FATPIPE)->seal();
  std::vector<s4u::LinkInRoute> route = {s4u::LinkInRoute(priority)};
  for (const int link : links) route.emplace_back(state_->resources[link].link);
  s4u::Host* source = state_->zone->create_host(state_->name(), 1)->seal();
  state_->zone->add_route(source->get_netpoint(), nullptr, nullptr, nullptr, route, true);
  state_->sources.push_back(source);
  return static_cast<int>(state_->sources.size()) - 1;
}

void Fabric::seal() { s4u::Engine::get_instance()->seal_platform(); }

void Fabric::set_capacity(int resource, double capacity) {
  State::Resource& changed = state_->resources[resource];
  if (changed.link != nullptr) changed.link->set_bandwidth(usable(capacity));
  if (changed.host != nullptr) changed.scale = changed.cores / capacity;
}

void Fabric::send(int route, double bytes, Done done) {
  const auto whole_bytes = static_cast<std::uint64_t>(std::clamp(std::round(bytes), 1.0, 1e19));
  const s4u::CommPtr comm = s4u::Comm::sendto_async(state_->sources[route], state_->sink, whole_bytes);
  state_->running.emplace(comm.get(), State::Running{comm, std::move(done)});
}

void Fabric::compute(int processor, double core_seconds, double weight, double most_cores, Done done) {
  const State::Resource& on = state_->resources[processor];
  const s4u::ExecPtr exec = s4u::Exec::init();
  exec->set_flops_amount(std::max(1.0, core_seconds * on.scale * units_per_core));
  exec->set_priority(weight)->set_bound(most_cores * on.scale * units_per_core)->set_host(on.host);
  state_->running.emplace(exec.get(), State::Running{exec, std::move(done)});
  if (exec->get_state() != s4u::Activity::State::STARTED) exec->vetoable_start();
}

void Fabric::call_at(double time, Done done) {
  simgrid::kernel::timer::Timer::set(std::max(time, now()), std::move(done));
}

double Fabric::now() const { return s4u::Engine::get_clock(); }

void Fabric::run() { s4u::Engine::get_instance()->run(); }

}  // namespace scalecast

#include "sim/platform.hpp"

#include <algorithm>
#include <limits>
#include <memory>

namespace scalecast {

int Platform::cause(const Cause& wanted) {
  const auto found = std::ranges::find(causes_, wanted);
  if (found != causes_.end()) return static_cast<int>(found - causes_.begin());
  causes_.push_back(wanted);
  return static_cast<int>(causes_.size()) - 1;
}

int Platform::add_link(const Cause& name, double capacity, bool shared) {
  resources_.push_back({cause(name), capacity, shared});
  return fabric_.add_link(capacity);
}

int Platform::add_processor(const Cause& name, double cores) {
  resources_.push_back({cause(name), cores, true});
  return fabric_.add_processor(cores);
}

int Platform::add_route(std::vector<int> links, double weight) {
  routes_.push_back({std::move(links), weight});
  return fabric_.add_route(routes_.back().links, weight);
}

void Platform::leave_available(int resource, double share) {
  resources_[resource].available = resources_[resource].capacity * share;
  fabric_.set_capacity(resource, resources_[resource].available);
}

Moment Platform::extend(Moment from, int blamed, double end) {
  if (end <= time_of(from)) return from;
  segments_.push_back({from, blamed, end});
  return static_cast<Moment>(segments_.size()) - 1;
}

void Platform::wait_until(double end, Moment from, int blamed, Then then) {
  reach(extend(from, blamed, end), std::move(then));
}

void Platform::reach(Moment moment, Then then) {
  fabric_.call_at(time_of(moment), [moment, then = std::move(then)] { then(moment); });
}

std::pair<double, int> Platform::tightest(const Route& route) const {
  std::pair<double, int> least{std::numeric_limits<double>::infinity(), route.links[0]};
  for (const int link : route.links) {
    const double share = resources_[link].available / resources_[link].active;
    if (share < least.first * 0.999) least = {share, link};
  }
  return least;
}

void Platform::send(int route, double bytes, Moment from, Then then) {
  for (const int link : routes_[route].links) {
    resources_[link].load += bytes;
    if (resources_[link].flows++ == 0) resources_[link].busy -= now();
    resources_[link].active += routes_[route].weight;
  }
  fabric_.send(route, bytes, [this, route, from, at_start = tightest(routes_[route]), then = std::move(then)] {
    const auto at_end = tightest(routes_[route]);
    for (const int link : routes_[route].links) {
      resources_[link].active -= routes_[route].weight;
      if (--resources_[link].flows == 0) resources_[link].busy += now();
    }
    then(extend(from, resources_[(at_end.first < at_start.first ? at_end : at_start).second].cause, now()));
  });
}

void Platform::compute(int processor, double core_seconds, double weight, double most_cores, Moment from, Then then) {
  constexpr double negligible = 1e-8;
  if (core_seconds < negligible * weight) return then(from);
  resources_[processor].load += core_seconds;
  fabric_.compute(processor, core_seconds, weight, most_cores, [this, processor, from, then = std::move(then)] {
    then(extend(from, resources_[processor].cause, now()));
  });
}

std::vector<Delay> Platform::critical_path(Moment last, double since) const {
  std::vector<Delay> delays;
  for (const Cause& known : causes_) delays.push_back({known});
  for (Moment at = last; at > 0 && time_of(at) > since; at = segments_[at].before) {
    delays[segments_[at].cause].time += Seconds(time_of(at) - std::max(since, time_of(segments_[at].before)));
  }
  std::erase_if(delays, [](const Delay& delay) { return delay.time.value <= 0; });
  return delays;
}

Then after_all(int count, Then then) {
  return [state = std::make_shared<std::pair<int, Then>>(count, std::move(then))](Moment moment) {
    if (--state->first == 0) state->second(moment);
  };
}

}  // namespace scalecast

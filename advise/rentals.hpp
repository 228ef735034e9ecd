#pragma once

// Which machines of the catalog can be had, and what a renter should know of them.

#include <chrono>
#include <functional>

#include "formats/scenario_file.hpp"

namespace scalecast {

/// Those with a price that can be rented on demand, in one cloud or, if that is empty, in any.
std::vector<const Instance*> machines_on_offer(const Catalog& catalog, const std::string& cloud);

/// Of those that suit, in the cloud of `like`, and with a spot price if that is spot. Null if there is none.
const Instance* cheapest_rental(const Catalog& catalog, const Machines& like,
                                const std::function<bool(const Instance&)>& suits);

/// A cloud's CPU machines that give the most of something for the money. Null if it has none.
struct ServerKinds {
  const Instance *most_bandwidth = nullptr, *most_memory = nullptr;

  void consider(const Instance& machine);
  std::vector<const Instance*> distinct() const;
};

/// Settings that put the workers on this machine, and remove what `stated`, the scenario's blocks, says of others.
Settings renting(const Instance& machine, const Node& stated);

/// `wanted` is `before` with better hardware than its catalog machines have. These settings put it on the cheapest
/// machines of the same cloud that have that hardware; nothing if there are none.
std::optional<Settings> nearest_rental(const Scenario& before, const Scenario& wanted, const Catalog& catalog,
                                       const Node& stated);

/// Why the catalog's price of these machines may not be what is paid, as clauses; none if there is no doubt.
Names price_doubts(const Machines& machines, const Catalog& catalog,
                   std::chrono::system_clock::time_point now = std::chrono::system_clock::now());

/// ", as of 2026-07-20", to follow a price; empty for one that the scenario states.
std::string dated(const std::string& price_date);

/// Sentences on what stands in the way of renting this cluster as it is described.
Names rental_warnings(const Scenario& scenario, const Catalog& catalog);

}  // namespace scalecast

#pragma once

// The ways to train a model whose layers stay whole: its batch, what is sharded, and its parameter servers.

#include <cmath>

#include "advise/predictor.hpp"
#include "advise/rentals.hpp"

namespace scalecast {

/// Whether its framework can shard embedding tables over the GPUs.
bool has_torchrec(const Training& training);

class ReplicaLayouts {
 public:
  /// `job` is the scenario as the user wrote it, and `stated` its blocks.
  ReplicaLayouts(const Predictor& predictor, const Goal& goal, const Scenario& job, Node stated);

  /// `machines` with each layout that fits, or else with the one that comes nearest. Throws an InputError if none can
  /// be had there. Servers are taken from `servers`, and tried for many workers only if `fewer_fall_short`.
  std::vector<Settings> on_rented(const Settings& machines, const ServerKinds& servers, bool fewer_fall_short) const;
  /// The same for a cluster that is given whole, with any servers.
  std::vector<Settings> on_given(const Settings& cluster) const;

 private:
  struct Found {
    std::vector<Settings> fitting;
    std::optional<Settings> nearest;
    double shortfall = HUGE_VAL;  ///< Of the nearest.
    std::optional<InputError> error;
  };

  bool states(const char* key) const { return !stated_.at(key).is_null(); }
  bool add(const Settings& settings, Found& found) const;
  void add_without_servers(const Settings& machines, int devices, Found& found) const;
  void add_placements(const Settings& cluster, int servers, Found& found) const;
  void add_servers(const Settings& machines, int workers, const ServerKinds& kinds, Found& found) const;
  static std::vector<Settings> conclude(Found found);

  const Predictor& predictor_;
  const Goal& goal_;
  Node stated_;
  Strategy own_strategy_;
  bool large_tables_;
  bool has_torchrec_;
  std::optional<Strategy> server_strategy_;  ///< If servers are worth trying.
  Bytes state_on_servers_;
};

}  // namespace scalecast

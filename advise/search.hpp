#pragma once

#include <optional>
#include <set>
#include <vector>

#include "advise/predictor.hpp"

namespace scalecast {

struct Candidate {
  size_t index = 0;  ///< Its place in the search, which settles ties.
  Settings set;
  Prediction prediction;  ///< Always with a `finish`.
  std::string obstacle;   ///< Why it does not meet the goal; empty if it does.
  bool allowed = true;    ///< It fits in memory, the quota and the limits on the batch, whatever its time and cost.
  bool on_frontier = false;

  Seconds time() const { return prediction.finish->time; }
  double usd() const { return prediction.finish->usd.value_or(0); }
};

struct SearchOptions {
  bool exhaustive = false;
  size_t shard = 0, shards = 1;
  std::optional<std::set<size_t>> only;  ///< Indices to simulate, when merging shards.
};

struct SearchResult {
  Goal goal;                          ///< As it was applied.
  std::vector<Candidate> candidates;  ///< Those simulated, the best first: by the goal, then the nearest misses.
  size_t considered = 0, simulated = 0;
  std::vector<std::string> failures;  ///< Of combinations that are impossible, or whose simulation failed.
  std::vector<Assumption> assumptions;
  bool priced = false;
};

/// Simulates every candidate that could lie on the time-cost frontier. A candidate is pruned only when one that was
/// simulated beats even its best conceivable time and cost.
SearchResult search(const Predictor& predictor, const SearchOptions& options);

}  // namespace scalecast

#pragma once

#include "advise/search.hpp"

namespace scalecast {

/// A search with its conclusions. Candidates are named by their place in `candidates`.
struct Choice : SearchResult {
  bool goal_met = false;  ///< Then the first candidate is the recommendation, and otherwise the nearest miss.
  std::string verdict;    ///< What to rent and why, in a sentence or two.
  std::optional<size_t> cheapest, fastest;  ///< Of those allowed, whatever the deadline and budget.
  std::vector<size_t> frontier;             ///< The fastest first.
  std::vector<size_t> indistinguishable;    ///< They meet the goal, and may well be better than the recommendation.
  std::string deciding_measurement;         ///< What would settle that.
  std::optional<int> useful_workers;        ///< Past so many of the first candidate's workers, more stop paying.
  std::string scaling_limit;                ///< The same in a sentence.
  std::vector<std::string> warnings;
};

/// Throws a RunError if every simulation failed.
Choice choose(const Predictor& predictor, const SearchOptions& options);

}  // namespace scalecast

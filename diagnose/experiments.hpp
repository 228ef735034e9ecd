#pragma once

// Simulates the user's runs, and others like them, as an explanation has them.

#include <compare>

#include "diagnose/clues.hpp"
#include "diagnose/hypotheses.hpp"

namespace scalecast {

/// A hypothesis that is taken to hold.
struct Supposition {
  const Hypothesis* hypothesis = nullptr;
  int from_size = 0;        ///< For a fault of one part: the fewest machines or devices that include that part.
  double log_severity = 0;  ///< The logarithm of its severity.

  auto operator<=>(const Supposition&) const = default;
};

/// Everything that decides a simulation, besides the scenario. The factors are logarithms, and 0 is as stated.
struct Explanation {
  std::vector<Supposition> suppositions;
  double kernel_time = 0;
  double model_size = 0;

  /// The same world with one fault mended, or all of them.
  Explanation without(const Hypothesis* mended) const;
  Explanation without_faults() const;
  bool is_sound() const { return without_faults() == *this; }
  auto operator<=>(const Explanation&) const = default;
};

/// One run under one explanation.
struct Replay {
  Outcome outcome;
  std::vector<Comparison> signs;
};

class Experiments {
 public:
  /// The arguments must outlive it.
  Experiments(const ScenarioFile& file, const Runs& runs, const ScenarioCompiler& compiler, std::uint64_t seed);

  /// A cheap simulation that changes smoothly with the explanation. It is remembered.
  const Replay& replay(size_t run, const Explanation& explanation);
  /// Of any run, such as one that has yet to be made. Throws an InputError if its settings do not go together.
  Trial trial(const Run& run, const Explanation& explanation);
  Outcome outcome(const Run& run, const Explanation& explanation, Effort effort = Effort::usual);
  /// `run` with these changes, and no signs.
  Run changed(const Run& run, const Settings& changes) const;
  bool fits(const Run& run) const { return compiler_.memory(run.scenario).fits(); }

  const Runs& runs() const { return runs_; }
  const ScenarioCompiler& compiler() const { return compiler_; }
  const CompiledScenario& as_stated(size_t run) { return compiled(runs_.all[run], {}); }
  std::uint64_t seed() const { return seed_; }

 private:
  const CompiledScenario& compiled(const Run& run, const Names& changes);
  void measure_yardstick();

  const ScenarioFile& file_;
  const Runs& runs_;
  const ScenarioCompiler& compiler_;
  std::uint64_t seed_;
  Yardstick yardstick_;
  std::map<Names, CompiledScenario> compiled_;  ///< By settings.
  std::map<std::pair<size_t, Explanation>, Replay> replays_;
};

/// The machines or devices of a run that a fault of this reach may lie in.
int parts_in(const Scenario& run, Hypothesis::Reach reach);

/// Whether the supposition changes this run.
bool reaches(const Supposition& supposition, const Scenario& run);

}  // namespace scalecast

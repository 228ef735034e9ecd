// Bayesian model comparison. Each explanation's unknowns are fitted to the evidence, and its probability is its prior
// times the likelihood integrated over those unknowns, by Laplace's approximation (MacKay 2003, chapters 27 and 28).
// So a hypothesis that fits only at one exact and unusual severity loses to one that fits as it is.

#include "diagnose/inference.hpp"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <numeric>
#include <set>

#include "core/progress.hpp"
#include "diagnose/likelihood.hpp"

namespace scalecast {
namespace {

constexpr double least_harm = 1.15;    // A fault that slows no run by this factor is not worth a diagnosis.
constexpr double good_fit = 2;         // In standard deviations.
constexpr double prior_outlier = 2.5;  // The same.
constexpr Seconds time_for_fits(3);    // Of the processor, so that a busy machine gives the same answer.

Seconds processor_time() { return Seconds(static_cast<double>(std::clock()) / CLOCKS_PER_SEC); }

double sum_of_squares(const Vector& values) {
  return std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
}

/// An explanation's unknowns, each in standard deviations from its prior's centre.
class Unknowns {
 public:
  Unknowns(const Explanation& explanation, const Doubts& doubts) : fixed_(explanation), doubts_(doubts) {}

  Vector values() const {
    Vector all = {fixed_.kernel_time / doubts_.kernel_time};
    if (doubts_.model_size > 0) all.push_back(fixed_.model_size / doubts_.model_size);
    for (const Supposition& one : fixed_.suppositions) {
      if (one.hypothesis->spread > 0) all.push_back((one.log_severity - centre(one)) / spread(one));
    }
    return all;
  }

  Explanation at(const Vector& values) const {
    constexpr double furthest = 8;  // Beyond it, simulations would be of absurd jobs.
    Explanation explanation = fixed_;
    size_t next = 0;
    const auto take = [&] { return std::clamp(values[next++], -furthest, furthest); };
    explanation.kernel_time = take() * doubts_.kernel_time;
    if (doubts_.model_size > 0) explanation.model_size = take() * doubts_.model_size;
    for (Supposition& one : explanation.suppositions) {
      if (one.hypothesis->spread > 0) one.log_severity = centre(one) + take() * spread(one);
    }
    return explanation;
  }

 private:
  static double centre(const Supposition& one) { return std::log(one.hypothesis->usual_severity); }
  /// Severities are relative to a sound job, and so are less sure where that is.
  double spread(const Supposition& one) const { return std::hypot(one.hypothesis->spread, doubts_.model_size); }

  Explanation fixed_;
  Doubts doubts_;
};

struct Candidate {
  Supposition supposition;
  double odds = 0;
};

struct Fit {
  Explanation explanation;
  double log_evidence = 0;                                    ///< The likelihood, integrated over the unknowns.
  double odds = 1;                                            ///< Its prior.
  double worst_speed = 0, worst_sign = 0, worst_unknown = 0;  ///< In standard deviations.

  double log_weight() const { return log_evidence + std::log(odds); }
  bool is_good() const { return std::max({worst_speed, worst_sign / 1.5, worst_unknown}) < good_fit; }
};

/// Each hypothesis that applies, and for a fault of one part, each size of run from which it may be there.
std::vector<Candidate> candidates_for(const Runs& runs) {
  std::vector<Candidate> found;
  for (const Hypothesis& hypothesis : hypotheses()) {
    double odds = 0;
    std::set<int> sizes;
    for (const Run& run : runs.all) {
      if (!hypothesis.applies(run.scenario)) continue;
      odds = std::max(odds, hypothesis.prior(run.scenario));
      sizes.insert(hypothesis.reach == Hypothesis::Reach::every_run ? 0 : parts_in(run.scenario, hypothesis.reach));
    }
    const double severity = hypothesis.spread > 0 ? std::log(hypothesis.usual_severity) : 0;
    int smaller = 0;
    for (const int size : odds > 0 ? sizes : std::set<int>()) {
      // The part is any of the largest run's, and a smaller run used the first so many.
      const double chance = size == 0 ? 1 : static_cast<double>(size - smaller) / *sizes.rbegin();
      found.push_back({{&hypothesis, size, severity}, odds * chance});
      smaller = size;
    }
  }
  std::ranges::stable_sort(found, std::greater(), &Candidate::odds);
  return found;
}

class Weigher {
 public:
  Weigher(Experiments& experiments, const Doubts& doubts)
      : experiments_(experiments), doubts_(doubts), candidates_(candidates_for(experiments.runs())) {}

  Inference weigh() && {
    starts_ = {{}, anchored()};
    if (std::abs(starts_[1].kernel_time) < 0.1) starts_.pop_back();
    fit_sound_jobs();
    for (const Candidate& candidate : candidates_) {
      if (!candidate.supposition.hypothesis->sound && has_time()) fits_.push_back(fit_with(candidate, starts_, 1));
    }
    sort_fits();
    if (!fits_[0].is_good()) fit_pairs();
    return conclude();
  }

 private:
  bool has_time() {
    progress_.update(processor_time().value - start_.value, time_for_fits.value);
    complete_ = complete_ && processor_time() < start_ + time_for_fits;
    return complete_;
  }

  void sort_fits() { std::ranges::stable_sort(fits_, std::greater(), &Fit::log_weight); }

  /// The kernels as the least slow run has them, since that run is the likeliest to be sound.
  Explanation anchored() {
    const std::vector<Run>& runs = experiments_.runs().all;
    std::optional<double> least;
    for (size_t index = 0; index < runs.size(); ++index) {
      if (!runs[index].samples_per_second) continue;
      const double slower =
          std::log(experiments_.replay(index, {}).outcome.samples_per_second / *runs[index].samples_per_second);
      least = std::min(least.value_or(slower), slower);
    }
    return {.kernel_time = std::min(least.value_or(0), 3 * doubts_.kernel_time)};
  }

  Vector residuals(const Unknowns& unknowns, const Vector& values) {
    Vector all = misfit_of(experiments_, unknowns.at(values)).residuals();
    for (const double value : values) all.push_back(softened(value, prior_outlier));
    return all;
  }

  Fit refine(const Explanation& start, double odds) {
    const Unknowns unknowns(start, doubts_);
    Fitted fitted = least_squares([&](const Vector& values) { return residuals(unknowns, values); }, unknowns.values(),
                                  {.iterations = 8, .probe = 0.02, .tolerance = 0.002, .longest_step = 1.5});
    Fit fit{unknowns.at(fitted.parameters), 0, odds};
    for (size_t i = 0; i < fitted.parameters.size(); ++i) {
      // Far out, a softened prior is flatter than at its centre, but the evidence cannot be wider than the prior.
      const double slope = 1 / std::hypot(1.0, fitted.parameters[i] / prior_outlier);
      fitted.normal[i][i] += 1 - slope;
      fit.worst_unknown = std::max(fit.worst_unknown, std::abs(fitted.parameters[i]));
    }
    fit.log_evidence = -(sum_of_squares(fitted.residuals) + std::max(0.0, log_determinant(fitted.normal))) / 2;
    const Misfit misfit = misfit_of(experiments_, fit.explanation);
    for (const double speed : misfit.speeds) fit.worst_speed = std::max(fit.worst_speed, std::abs(speed));
    for (const double sign : misfit.signs) fit.worst_sign = std::max(fit.worst_sign, sign);
    return fit;
  }

  /// A fault changes nothing until it is severe enough to set the pace, so slopes alone would not find it.
  Fit fit_with(const Candidate& candidate, const std::vector<Explanation>& starts, double other_odds) {
    const bool has_sizes = candidate.supposition.hypothesis->spread > 0;
    std::pair<double, Explanation> best{INFINITY, {}};
    for (Explanation start : starts) {
      start.suppositions.push_back(candidate.supposition);
      const Unknowns unknowns(start, doubts_);
      Vector values = unknowns.values();
      for (const double severity : has_sizes ? Vector{-1, -0.3, 0.4, 1.1, 1.8, 2.6, 3.5} : Vector{0}) {
        if (has_sizes) values.back() = severity;
        const double cost = sum_of_squares(residuals(unknowns, values));
        if (cost < best.first) best = {cost, unknowns.at(values)};
        if (is_too_slow_everywhere(unknowns.at(values))) break;
      }
    }
    return refine(best.second, candidate.odds * other_odds);
  }

  /// Whether no run that the newest fault reaches is left for a more severe one to explain.
  bool is_too_slow_everywhere(const Explanation& explanation) {
    const std::vector<Run>& runs = experiments_.runs().all;
    for (size_t index = 0; index < runs.size(); ++index) {
      if (!reaches(explanation.suppositions.back(), runs[index].scenario)) continue;
      if (experiments_.replay(index, explanation).outcome.samples_per_second >
          runs[index].samples_per_second.value_or(0))
        return false;
    }
    return true;
  }

  BottleneckKind largest_part(const Explanation& explanation) {
    const Outcome& outcome = experiments_.replay(experiments_.runs().subject, explanation).outcome;
    return std::ranges::max_element(outcome.shares, {}, [](const auto& part) { return part.second; })->first;
  }

  /// With a guessed model, a light one that waits for its transfers may fit as well as a heavy one that computes.
  void fit_sound_jobs() {
    std::vector<Explanation> starts = starts_;
    if (doubts_.model_size > 0) {
      starts.push_back({.kernel_time = -doubts_.kernel_time, .model_size = 1.5 * doubts_.model_size});
      starts.push_back({.kernel_time = -2 * doubts_.kernel_time});
    }
    std::vector<Candidate> variants = {{{}, 1}};
    for (const Candidate& candidate : candidates_) {
      if (candidate.supposition.hypothesis->sound) variants.push_back(candidate);
    }
    double all_odds = 0;
    for (const Candidate& variant : variants) all_odds += variant.odds;
    for (const Candidate& variant : variants) {
      std::map<BottleneckKind, Fit> modes;
      for (Explanation start : starts) {
        if (variant.supposition.hypothesis != nullptr) start.suppositions = {variant.supposition};
        const Fit fit = refine(start, variant.odds / all_odds);
        const auto [known, fresh] = modes.try_emplace(largest_part(fit.explanation), fit);
        if (fit.log_evidence > known->second.log_evidence) known->second = fit;
      }
      for (const auto& [kind, fit] : modes) fits_.push_back(fit);
    }
    sort_fits();
    sound_evidence_ = fits_[0].log_evidence;
  }

  /// Adds each other fault to the best single ones. A fit of one fault to the work of two overstates it, so the search
  /// also starts from a milder one.
  void fit_pairs() {
    constexpr size_t most_leads = 4;
    std::vector<Fit> leads;
    for (const Fit& fit : fits_) {
      if (!fit.explanation.is_sound() && leads.size() < most_leads) leads.push_back(fit);
    }
    std::map<std::set<std::pair<const Hypothesis*, int>>, Fit> pairs;
    for (const Fit& lead : leads) {
      const Supposition& first = lead.explanation.suppositions[0];
      Explanation milder = lead.explanation;
      milder.kernel_time = 0;
      milder.suppositions[0].log_severity -= first.hypothesis->spread > 0 ? 0.7 : 0;
      for (const Candidate& second : candidates_) {
        const Hypothesis* other = second.supposition.hypothesis;
        if (other->sound || other->kinds[0] == first.hypothesis->kinds[0] || !has_time()) continue;
        const Fit fit = fit_with(second, {lead.explanation, milder}, lead.odds);
        const auto [known, fresh] =
            pairs.try_emplace({{first.hypothesis, first.from_size}, {other, second.supposition.from_size}}, fit);
        if (fit.log_evidence > known->second.log_evidence) known->second = fit;
      }
    }
    for (const auto& [which, fit] : pairs) {
      const auto matters = [&, &explanation = fit.explanation](const Supposition& one) {
        return harm(explanation.without_faults(), explanation.without(other_than(one, explanation))) > least_harm;
      };
      if (std::ranges::all_of(fit.explanation.suppositions, matters)) fits_.push_back(fit);
    }
    sort_fits();
  }

  static const Hypothesis* other_than(const Supposition& one, const Explanation& pair) {
    return pair.suppositions[pair.suppositions[0].hypothesis == one.hypothesis ? 1 : 0].hypothesis;
  }

  /// The most by which any run is slower under `worse`.
  double harm(const Explanation& better, const Explanation& worse) {
    double most = 1;
    for (size_t run = 0; run < experiments_.runs().all.size(); ++run) {
      most = std::max(most, experiments_.replay(run, better).outcome.samples_per_second /
                                experiments_.replay(run, worse).outcome.samples_per_second);
    }
    return most;
  }

  Inference conclude() {
    Inference inference{.complete = complete_};
    double total = 0;
    for (const Fit& fit : fits_) {
      const bool harmful = harm(fit.explanation.without_faults(), fit.explanation) > least_harm;
      // A harmless fault is the sound job over again, unless some sign speaks for it.
      if (!harmful && !fit.explanation.is_sound() && fit.log_evidence < sound_evidence_ + 2) continue;
      const double weight = std::exp(fit.log_weight() - fits_[0].log_weight());
      inference.explanations.push_back({fit.explanation, weight, fit.worst_speed, harmful});
      total += weight;
    }
    for (Weighed& weighed : inference.explanations) weighed.probability /= total;
    return inference;
  }

  Experiments& experiments_;
  Doubts doubts_;
  std::vector<Candidate> candidates_;
  std::vector<Explanation> starts_;
  std::vector<Fit> fits_;
  double sound_evidence_ = 0;
  Seconds start_ = processor_time();
  Progress progress_{"Trying hypotheses"};
  bool complete_ = true;
};

}  // namespace

Inference weigh_explanations(Experiments& experiments, const Doubts& doubts) {
  return Weigher(experiments, doubts).weigh();
}

}  // namespace scalecast

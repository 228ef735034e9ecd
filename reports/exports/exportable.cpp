#include "reports/exports/exportable.hpp"

#include <fmt/core.h>

#include "advise/settings.hpp"
#include "reports/exports/export.hpp"
#include "reports/prediction_text.hpp"

namespace scalecast {
namespace {

constexpr int most_rounds = 4;  // The best layout within one limit may run into another.

/// What the user stated stays, and the export then refuses it. But to ask for a trainer's file is to name the
/// framework.
Settings open_limits(const Choice& choice, const Predictor& predictor, const std::string& format) {
  Settings limits = limits_of_format(choice.candidates[0].prediction.scenario, format);
  std::erase_if(limits, [&](const Setting& limit) {
    return limit.key != "training.framework" && !predictor.file().document().at(limit.key).is_null();
  });
  return limits;
}

/// On the winner's machines if they still meet the goal, and otherwise on any.
Choice choose_within(const Settings& limits, const Choice& free, const Predictor& predictor) {
  const Candidate& winner = free.candidates[0];
  if (winner.laid_out) {
    Question question{free.goal(), winner.cluster + limits};
    question.goal.keep_cluster = true;
    Choice narrowed = choose(predictor, question, {});
    if (narrowed.goal_met || free.goal().keep_cluster) return narrowed;
  }
  return choose(predictor, {free.goal(), limits}, {});
}

/// Vertex AI has only Google's machines. Any that the user chose are kept, and the export refuses them.
Choice on_google_cloud(Choice choice, const Predictor& predictor) {
  const Candidate& winner = choice.candidates[0];
  const std::string& cloud = winner.prediction.scenario.cluster.workers[0].cloud;
  if (cloud == "gcp" || !choice.from_catalog || !choice.goal().cloud.empty()) return choice;
  Question question = choice.question;
  question.goal.cloud = "gcp";
  Choice narrowed = choose(predictor, question, {});
  if (!narrowed.goal_met)
    throw InputError("Vertex AI rents Google Cloud's machines, and with the best of those " +
                     narrowed.candidates[0].obstacle);
  narrowed.warnings.insert(
      narrowed.warnings.begin(),
      fmt::format("Vertex AI rents only Google Cloud's machines. Elsewhere: {}.", in_brief(winner)));
  return narrowed;
}

}  // namespace

Choice within_format(Choice choice, const Predictor& predictor, const std::string& format) {
  if (same_key(format, "vertex")) return on_google_cloud(std::move(choice), predictor);
  Settings limits;
  std::optional<Choice> narrowed;
  for (int round = 0; round < most_rounds; ++round) {
    const Settings more = open_limits(narrowed ? *narrowed : choice, predictor, format);
    if (more.empty() || (narrowed && !narrowed->goal_met)) break;
    limits = limits + more;
    narrowed = choose_within(limits, choice, predictor);
  }
  if (!narrowed) return choice;
  const Candidate &winner = choice.candidates[0], &exported = narrowed->candidates[0];
  if (!narrowed->goal_met)
    throw InputError(fmt::format("with the best that {} can run, {}. Its limits are {}", format, exported.obstacle,
                                 settings_text(limits)));
  const std::string layout = describe_layout(winner.prediction.scenario);
  const std::string& framework = exported.prediction.scenario.training.framework;
  narrowed->warnings.insert(
      narrowed->warnings.begin(),
      layout == describe_layout(exported.prediction.scenario)
          ? fmt::format("This is predicted for the framework {}, as {} runs it.", framework, format)
          : fmt::format("{} cannot run the best layout ({}) as it was predicted, which takes {}. This is the best that "
                        "it can, predicted for the framework {}.",
                        format, layout, time_and_cost(winner), framework));
  return std::move(*narrowed);
}

}  // namespace scalecast

#include <fmt/core.h>

#include <algorithm>

#include "core/yaml.hpp"
#include "reports/choice_report.hpp"
#include "reports/prediction_text.hpp"
#include "reports/terminal.hpp"

namespace scalecast {
namespace {

using namespace terminal;

constexpr size_t most_rows = 8;

std::string candidate_table(const Choice& choice, const std::string& title, const std::vector<size_t>& places) {
  if (places.empty()) return "";
  std::vector<Names> rows = {{"", "", "time", choice.priced ? "cost" : "", "limit"}};
  for (const size_t place : places) {
    const Candidate& c = choice.candidates[place];
    rows.push_back({!c.obstacle.empty() ? "x"
                    : place == 0        ? "*"
                                        : "",
                    candidate_label(c), show(c.time()), choice.priced ? show_usd(c.usd()) : "",
                    name_of(c.prediction.bottleneck.kind)});
  }
  return "\n" + bold(title) + "\n" + table(rows, "llrrl");
}

/// Evenly spaced, with both ends and the first candidate.
std::vector<size_t> thinned(const std::vector<size_t>& frontier) {
  std::vector<size_t> kept;
  const size_t stride = (frontier.size() + most_rows - 1) / most_rows;
  for (size_t i = 0; i < frontier.size(); ++i) {
    if (i % stride == 0 || frontier[i] == 0 || i + 1 == frontier.size()) kept.push_back(frontier[i]);
  }
  return kept;
}

}  // namespace

std::string candidate_label(const Candidate& candidate) {
  std::string text = describe(candidate.prediction.scenario);
  for (const Setting& setting : candidate.set) {
    const std::string name = setting.key.substr(setting.key.rfind('.') + 1);
    const Names described = {"count",    "instance", "gpu",    "gpus",     "bandwidth",
                             "strategy", "spot",     "tensor", "pipeline", "virtual_stages",
                             "context",  "expert",   "zero"};
    if (!setting.value.is_null() && std::ranges::count(described, name) == 0)
      text += ", " + name + " " + to_flow_yaml(setting.value);
  }
  return text;
}

std::string choice_text(const Choice& choice) {
  const Candidate& first = choice.candidates[0];
  const Prediction& prediction = first.prediction;
  const Finish& finish = *prediction.finish;
  std::string text = bold(paragraph(choice.verdict)) + "\n" + paragraph(speed_text(prediction), "Speed:    ");
  if (finish.chance_late) text += paragraph(chance(*finish.chance_late) + " chance of missing it", "Deadline: ");
  if (finish.checkpoint_interval) {
    text += paragraph(fmt::format("expect {} pre-emptions; checkpoint every {}", show_number(finish.preemptions),
                                  show(*finish.checkpoint_interval)),
                      "Spot:     ");
  }
  text += paragraph(choice.scaling_limit, "Scaling:  ") + paragraph(settings_text(first.set), "Settings: ") +
          warnings_text(choice.warnings);
  text += candidate_table(choice, "These cannot be told apart from it", choice.indistinguishable);
  if (!choice.indistinguishable.empty()) text += paragraph(choice.deciding_measurement, "  ");
  text += candidate_table(choice, "From the fastest to the cheapest (* recommended, x misses the goal)",
                          thinned(choice.frontier));
  std::vector<size_t> next;
  for (size_t place = 1; place < choice.candidates.size() && next.size() < most_rows / 2; ++place) {
    if (!choice.candidates[place].on_frontier && std::ranges::count(choice.indistinguishable, place) == 0)
      next.push_back(place);
  }
  text += candidate_table(choice, "The next best", next);
  return text + assumptions_text(prediction.assumptions) + "\n" +
         paragraph(fmt::format("{} considered, {} simulated.",
                               counted(static_cast<long long>(choice.considered), "candidate"), choice.simulated));
}

}  // namespace scalecast

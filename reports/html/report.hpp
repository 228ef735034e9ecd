#pragma once

// One self-contained page for the person who approves the spending.

#include "advise/choice.hpp"
#include "advise/scaling.hpp"
#include "reports/html/markup.hpp"

namespace scalecast {

/// What a reader needs to get the same page again.
struct Provenance {
  const std::vector<std::string>& command_line;
  const ScenarioFile& file;
};

std::string page(const Scenario& job, const std::string& subject, const std::string& verdict, const html::Markup& body,
                 const Provenance& from);

std::string prediction_html(const Prediction& prediction, const Scaling& scaling, const Provenance& provenance);
/// `scaling` is that of the first candidate.
std::string choice_html(const Choice& choice, const Scaling& scaling, const Provenance& provenance);

}  // namespace scalecast

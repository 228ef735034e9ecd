#pragma once

// The job as it was understood, with which every answer opens. Each guess in it is marked "(assumed)".

#include <string>
#include <vector>

#include "reports/html/markup.hpp"
#include "reports/prediction_json.hpp"
#include "scenario/scenario.hpp"

namespace scalecast {

struct JobSummary {
  struct Line {
    std::string name;  ///< Of its JSON field and its CSV column.
    std::string text;  ///< Empty if there is nothing to say.
  };
  std::vector<Line> lines;  ///< The same names for every job.
  Names assumed;            ///< The keys that are marked.
};

JobSummary summary_of(const Scenario& scenario);

std::string job_text(const Scenario& scenario);
Json job_json(const Scenario& scenario);
html::Markup job_html(const Scenario& scenario);

}  // namespace scalecast

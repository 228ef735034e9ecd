#pragma once

// The parts of the HTML report. Each is empty when it has nothing to say. A chart is drawn by report.js from the table
// that follows it, so the figures are there without a script too.

#include "advise/choice.hpp"
#include "advise/scaling.hpp"
#include "reports/html/markup.hpp"

namespace scalecast::html {

Markup key_figures(const Prediction& prediction);
Markup frontier_section(const Choice& choice);
/// The offers, the clouds and the layouts.
Markup comparison_sections(const Choice& choice);
Markup scaling_section(const Scaling& scaling, const Scenario& scenario);
Markup grid_section(const Scaling& scaling, const Scenario& scenario);
Markup step_section(const Prediction& prediction);
Markup servers_section(const Prediction& prediction);
Markup advice_section(const Prediction& prediction);
Markup assumptions_section(const Prediction& prediction);

/// A canvas for the chart of that name, then the table that holds its data.
Markup chart(const std::string& name, const std::string& description, const Markup& data, Attributes settings = {});

}  // namespace scalecast::html

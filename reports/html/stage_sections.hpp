#pragma once

#include "advise/prediction.hpp"
#include "reports/html/markup.hpp"

namespace scalecast::html {

/// What each stage of a pipeline computes when. Nothing without a trace.
Markup schedule_section(const Prediction& p);

/// Each stage's memory by part.
Markup memory_section(const Prediction& p);

}  // namespace scalecast::html

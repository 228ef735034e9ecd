#pragma once

#include <string>

#include "advise/choice.hpp"

namespace scalecast {

/// The cluster, and the searched settings that its description leaves out.
std::string candidate_label(const Candidate& candidate);

std::string choice_text(const Choice& choice);
/// `exported` is the content of --export, or empty.
std::string choice_json_text(const Choice& choice, const std::string& exported);
/// A row for each simulated candidate, the best first.
std::string choice_csv(const Choice& choice);

}  // namespace scalecast

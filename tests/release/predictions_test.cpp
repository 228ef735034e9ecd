// Today's predictions against the release's, which bench/release_record.py wrote to data/predictions.jsonl.
//
// data/tolerances.json gives the share by which each field may move: 2% for the speed, which is the accuracy that the
// shortcuts aim for, and 0.1% for bytes. An answer that is meant to move further needs a line in
// data/intended_changes.jsonl, with its `name`, `field`, new `value` and `reason`; that script prints such lines.

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "tests/release/workspace.hpp"

namespace scalecast::testing {
namespace {

/// A scenario's name and a field.
using AnswerKey = std::pair<std::string, std::string>;

bool agrees(const Json& value, const Json& expected, double tolerance) {
  if (!value.is_number() || !expected.is_number()) return value == expected;
  return std::abs(value.get<double>() - expected.get<double>()) <= tolerance * std::abs(expected.get<double>());
}

Json at_dotted_path(Json value, const std::string& path) {
  for (const std::string& key : split(path, '.')) value = Json(value.at(key));
  return value;
}

std::map<AnswerKey, Json> intended_values() {
  std::map<AnswerKey, Json> values;
  for (const Json& change : recorded_lines("intended_changes.jsonl")) {
    values[{change.at("name").get<std::string>(), change.at("field").get<std::string>()}] = change.at("value");
  }
  return values;
}

}  // namespace

TEST(ReleasedPredictions, MoveOnlyAsIntended) {
  const Workspace workspace;
  const Json tolerances = recorded("tolerances.json");
  const std::map<AnswerKey, Json> intended = intended_values();
  const std::vector<Json> record = recorded_lines("predictions.jsonl");
  ASSERT_GT(record.size(), 100);
  for (const Json& entry : record) {
    const std::string name = entry.at("name");
    workspace.write("recorded.yaml", entry.at("scenario"));
    const Finished run = workspace.run("simulate recorded.yaml --json --no-advice");
    if (run.status != 0) {
      ADD_FAILURE() << name << " exits with " << run.status << ": " << run.err;
      continue;
    }
    const Json result = run.json();
    for (const auto& [field, released] : entry.at("answers").items()) {
      const Json today = at_dotted_path(result, field);
      const double tolerance = tolerances.at(field);
      const bool moved = !agrees(today, released, tolerance);
      const auto change = intended.find({name, field});
      if (change == intended.end()) {
        EXPECT_FALSE(moved) << name << " " << field << " was " << released << " and is " << today;
      } else {
        EXPECT_TRUE(moved) << name << " " << field << " is as released, so remove its intended change";
        EXPECT_TRUE(agrees(today, change->second, tolerance))
            << name << " " << field << " is meant to be " << change->second << " and is " << today;
      }
    }
  }
}

TEST(ReleasedPredictions, EachIntendedChangeNamesOneAnswerAndItsReason) {
  std::set<AnswerKey> unclaimed;
  for (const Json& entry : recorded_lines("predictions.jsonl")) {
    for (const auto& answer : entry.at("answers").items()) unclaimed.emplace(entry.at("name"), answer.key());
  }
  for (const Json& change : recorded_lines("intended_changes.jsonl")) {
    const AnswerKey answer(change.at("name"), change.at("field"));
    EXPECT_EQ(unclaimed.erase(answer), 1) << "not in the record, or listed twice: " << change;
    EXPECT_NE(change.value("reason", ""), "") << change;
  }
}

}  // namespace scalecast::testing

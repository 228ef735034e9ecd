// The fields of each command's --json output. New fields are welcome; a missing or retyped one breaks users' scripts.
//
// data/json_fields.jsonl gives, for each command, the types at each path, such as "servers[].name": "string". It leaves
// out the items of lists that may rightly be empty, such as the warnings of a real run.

#include <map>
#include <set>

#include "tests/release/workspace.hpp"

namespace scalecast::testing {
namespace {

using TypesByPath = std::map<std::string, std::set<std::string>>;

void collect_types(const Json& value, const std::string& path, TypesByPath& types) {
  types[path].insert(value.is_number_integer() ? "integer" : value.type_name());
  if (value.is_array()) {
    for (const Json& item : value) collect_types(item, path + "[]", types);
  } else if (value.is_object()) {
    for (const auto& [key, member] : value.items()) collect_types(member, path.empty() ? key : path + "." + key, types);
  }
}

void expect_released_fields(const Json& output, const Json& released) {
  TypesByPath types;
  collect_types(output, "", types);
  for (const auto& [path, released_types] : released.items()) {
    std::vector<std::string> allowed = split(released_types.get<std::string>(), '|');
    if (std::ranges::count(allowed, "number") > 0) allowed.emplace_back("integer");
    EXPECT_FALSE(types[path].empty()) << path << " is missing";
    EXPECT_THAT(types[path], ::testing::IsSubsetOf(allowed)) << path << " has another type";
  }
}

}  // namespace

class ReleasedJson : public ::testing::TestWithParam<std::string> {};

TEST_P(ReleasedJson, KeepsEveryFieldAndItsType) {
  const Workspace workspace;
  int runs = 0;
  for (const Json& released : recorded_lines("json_fields.jsonl")) {
    const std::string command = released.at("command");
    if (!command.starts_with(GetParam() + " ")) continue;
    SCOPED_TRACE(command);
    const Finished run = workspace.run(command);
    EXPECT_EQ(run.status, released.at("status")) << run.err;
    expect_released_fields(run.json(), released.at("fields"));
    ++runs;
  }
  EXPECT_GT(runs, 0);
}

INSTANTIATE_TEST_SUITE_P(Of, ReleasedJson,
                         ::testing::Values("simulate", "choose", "run", "inspect", "list", "calibrate", "doctor"),
                         [](const auto& command) { return command.param; });

}  // namespace scalecast::testing

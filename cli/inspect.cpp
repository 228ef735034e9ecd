#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "cli/handlers.hpp"
#include "core/yaml.hpp"
#include "formats/imported.hpp"
#include "model/zoo/zoo.hpp"
#include "reports/prediction_json.hpp"
#include "reports/terminal.hpp"

namespace scalecast {
namespace {

Imported open_subject(const Arguments& arguments) {
  const std::string subject = arguments.text("subject");
  const Count length = arguments.count("sequence-length", 0, 1, 10'000'000);
  std::error_code ignored;
  const bool is_name = find_built_in_model(subject) != nullptr ? !std::filesystem::is_regular_file(subject, ignored)
                                                               : subject.find_first_of("./") == std::string::npos &&
                                                                     !std::filesystem::exists(subject, ignored);
  return is_name ? Imported{FileKind::model, "built in", built_in_model(subject, length)}
                 : import_file(subject, length);
}

Node whole_number(Count value) { return Node::scalar(std::to_string(value)); }

std::string with_commas(Count value) {
  std::string digits = std::to_string(value);
  for (auto place = std::ssize(digits) - 3; place > 0; place -= 3) digits.insert(place, ",");
  return digits;
}

void add_model_facts(Imported& imported) {
  const Graph& model = *imported.model;
  const Count trainable = model.trainable_parameters(), frozen = model.all_parameters() - trainable;
  imported.add_fact("name", "Name", model.name());
  imported.facts.push_back(
      {"trainable_parameters", whole_number(trainable), "Trainable parameters",
       fmt::format("{} ({} in fp32)", with_commas(trainable), show(Bytes(4.0 * static_cast<double>(trainable))))});
  imported.facts.push_back({"frozen_parameters", whole_number(frozen), "Other parameters", with_commas(frozen)});
  imported.add_fact("variables", "Trainable variables",
                    static_cast<Count>(std::ranges::count(model.variables(), true, &Variable::trainable)));
  const auto trained_bytes = [](const Variable& variable) { return variable.trainable ? 4 * variable.elements() : 0; };
  const auto largest = std::ranges::max_element(model.variables(), {}, trained_bytes);
  const Count bytes = largest == model.variables().end() ? 0 : trained_bytes(*largest);
  imported.facts.push_back(
      {"largest_variable_bytes", whole_number(bytes), "Largest variable",
       bytes == 0 ? "none" : fmt::format("{}, {}", largest->name, show(Bytes(static_cast<double>(bytes))))});
  std::map<std::string, Count> kinds;
  for (const Operator& layer : model.operators()) ++kinds[kind_name(layer.operation)];
  Fact operators{"operators", Node::map(), "Operators"};
  for (const auto& [kind, count] : kinds) {
    operators.value.put(kind, whole_number(count));
    operators.shown += fmt::format("{}{} {}", operators.shown.empty() ? "" : ", ", count, kind);
  }
  imported.facts.push_back(std::move(operators));
  imported.notes = model.notes();
}

}  // namespace

int inspect_command(const Arguments& arguments) {
  Imported imported = open_subject(arguments);
  if (imported.model) add_model_facts(imported);
  if (arguments.has("json")) {
    Json result{{"kind", name_of(imported.kind)}, {"format", imported.format}};
    for (const Fact& fact : imported.facts) result[fact.key] = node_json(fact.value);
    for (const Node::Entry& block : imported.scenario.entries()) result[block.key] = node_json(block.value);
    result["notes"] = imported.notes;
    fmt::print("{}", json_text(result));
    return 0;
  }
  fmt::print("{}\n", terminal::bold(fmt::format("A {} ({})", name_of(imported.kind), imported.format)));
  std::vector<Names> rows;
  for (const Fact& fact : imported.facts) rows.push_back({fact.label, fact.shown});
  if (!rows.empty()) fmt::print("\n{}", terminal::table(rows, "ll"));
  if (!imported.scenario.is_null()) fmt::print("\n{}", to_yaml(imported.scenario));
  if (!imported.notes.empty()) fmt::print("\n");
  for (const std::string& note : imported.notes) fmt::print("{}", terminal::paragraph(note, "- "));
  return 0;
}

}  // namespace scalecast

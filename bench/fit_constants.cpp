// Fits the constants marked "# fit" in data/constants.yaml to tables of measured throughput, and reports the error with
// each source left out of the fit.
//
//   fit_constants CONSTANTS.yaml TABLE.csv... [--leave-out]
//
// It rewrites CONSTANTS.yaml. bench/measured_series.hpp describes the tables.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "bench/measured_series.hpp"
#include "core/files.hpp"
#include "core/least_squares.hpp"
#include "core/statistics.hpp"
#include "core/yaml.hpp"
#include "predict/observations.hpp"

namespace scalecast {
namespace {

constexpr double pull_to_prior = 0.08;  // Being off by a factor of e costs as much as one row that is 8% off.
constexpr double outlier = 0.03;

struct Constant {
  std::string key;
  const CostDefinition* cost;
  int line;
  double value, prior;

  std::string text(double amount) const { return cost->shown(std::min(amount, cost->most)); }
};

void find_constants(const Node& section, const std::string& prefix, const Names& lines, std::vector<Constant>& found) {
  for (const Node::Entry& entry : section.entries()) {
    if (entry.value.is_map()) find_constants(entry.value, prefix + entry.key + ".", lines, found);
    const std::string& line = lines[entry.key_position.line - 1];
    const size_t mark = line.find("# fit ");
    if (!entry.value.is_scalar() || mark == std::string::npos) continue;
    const CostDefinition& cost = *std::ranges::find(cost_definitions(), entry.key, &CostDefinition::name);
    found.push_back({prefix + entry.key, &cost, entry.key_position.line - 1, cost.parse(entry.value),
                     cost.parse(Node::scalar(line.substr(mark + 6)))});
  }
}

class Series {
 public:
  std::string source;
  std::vector<Observation> rows;

  /// The logarithm of predicted over measured, for all rows but the first. Most probes change few series.
  const Vector& errors(const Node& constants) {
    if (compiled_.empty()) {
      const ScenarioCompiler compiler(std::nullopt);
      for (const Observation& row : rows) compiled_.push_back(compiler.compile(row.scenario));
    }
    std::string key;
    for (CompiledScenario& run : compiled_) {
      run.costs = {costs_for(run.scenario, run.scenario.cluster.workers[0], constants)};
      key.append(reinterpret_cast<const char*>(run.costs.data()), sizeof(Costs));
    }
    const auto [place, fresh] = known_.try_emplace(key);
    if (!fresh) return place->second;
    const bool alone = compiled_[0].scenario.cluster.device_count() == 1 && compiled_[0].program->servers.empty();
    if (!corrections_ || !alone)
      corrections_ = fit_observations({rows[0]}, ScenarioCompiler(std::nullopt, constants), 0).corrections;
    for (size_t i = 1; i < rows.size(); ++i) {
      place->second.push_back(
          std::log(compiled_[i].simulate(*corrections_, {}).samples_per_second / rows[i].samples_per_second));
    }
    return place->second;
  }

 private:
  std::vector<CompiledScenario> compiled_;
  std::optional<Corrections> corrections_;
  std::map<std::string, Vector> known_;
};

struct Problem {
  Node data;
  std::vector<Constant> constants;
  std::map<std::string, Series> series;

  template <class Wanted>
  Vector errors(const Vector& logarithms, Wanted wanted) {
    for (size_t i = 0; i < constants.size(); ++i) {
      const char* unit = constants[i].cost->type == ValueType::time        ? "s"
                         : constants[i].cost->type == ValueType::bandwidth ? "B/s"
                                                                           : "";
      data.set(constants[i].key,
               Node::scalar(fmt::format("{}{}", std::min(std::exp(logarithms[i]), constants[i].cost->most), unit)));
    }
    Vector all;
    for (auto& [name, members] : series) {
      if (wanted(members.source)) std::ranges::copy(members.errors(data), std::back_inserter(all));
    }
    return all;
  }

  Vector fit(const Vector& start, const std::string& left_out, int iterations) {
    const auto residuals = [&](const Vector& logarithms) {
      Vector all = errors(logarithms, [&](const std::string& source) { return source != left_out; });
      for (double& error : all) error = softened(error, outlier);
      for (size_t i = 0; i < constants.size(); ++i)
        all.push_back((logarithms[i] - std::log(constants[i].prior)) * pull_to_prior);
      return all;
    };
    return least_squares(residuals, start,
                         {.iterations = iterations, .probe = 0.05, .tolerance = 0.01, .longest_step = 1.5})
        .parameters;
  }
};

void print_errors(const std::string& name, Vector errors) {
  for (double& error : errors) error = 100 * std::abs(std::expm1(error));
  fmt::print("{:24} {:4} rows  median {:5.1f}%  mean {:5.1f}%\n", name, errors.size(), median(errors), mean(errors));
  std::fflush(stdout);
}

void run(const std::string& path, const Names& tables, bool leave_out) {
  Names lines = split(read_text(path), '\n');
  Problem problem{read_yaml(path)};
  find_constants(problem.data, "", lines, problem.constants);
  for (const std::string& table : tables) {
    for (MeasuredSeries& series : read_measured_series(table)) {
      problem.series[series.name].source = series.source();
      problem.series[series.name].rows = std::move(series.rows);
    }
  }
  Vector best;
  for (const Constant& constant : problem.constants) best.push_back(std::log(constant.value));
  if (!leave_out) best = problem.fit(best, "", 4);
  for (size_t i = 0; i < best.size(); ++i) {
    std::string& line = lines[problem.constants[i].line];
    line = line.substr(0, line.find(':') + 2) + problem.constants[i].text(std::exp(best[i])) + "  " +
           line.substr(line.find("# fit "));
  }
  write_file(path, join(lines, "\n"));

  std::set<std::string> sources;
  for (const auto& [name, series] : problem.series) sources.insert(series.source);
  Vector all;
  for (const std::string& source : sources) {
    const Vector errors = problem.errors(leave_out ? problem.fit(best, source, 2) : best,
                                         [&](const std::string& other) { return other == source; });
    print_errors(source + (leave_out ? " left out" : ""), errors);
    all.insert(all.end(), errors.begin(), errors.end());
  }
  print_errors("all", all);
}

}  // namespace
}  // namespace scalecast

int main(int argc, char** argv) {
  std::vector<std::string> tables(argv + std::min(argc, 2), argv + argc);
  const bool leave_out = std::erase(tables, "--leave-out") > 0;
  if (tables.empty()) {
    fmt::print(stderr, "usage: fit_constants CONSTANTS.yaml TABLE.csv... [--leave-out]\n");
    return 2;
  }
  scalecast::run(argv[1], tables, leave_out);
}

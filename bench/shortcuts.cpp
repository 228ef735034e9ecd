// Compares the fast simulation with --exact on seeded random scenarios.
//
//   shortcuts [COUNT [STRATEGY]]  the comparison; exits 1 if any differs by more than 2%
//   shortcuts --show SEED         one of the scenarios

#include <algorithm>
#include <map>

#include "advise/predictor.hpp"
#include "bench/random_scenarios.hpp"
#include "core/statistics.hpp"

int main(int argc, char** argv) {
  using namespace scalecast;
  if (argc > 2 && argv[1] == std::string_view("--show")) {
    fmt::print("{}", RandomScenario(parse_count(argv[2])).yaml());
    return 0;
  }
  const std::string strategy = argc > 2 ? argv[2] : "";
  std::map<std::string, std::vector<double>> differences;
  for (Count seed = 0; seed < (argc > 1 ? parse_count(argv[1]) : 200); ++seed) {
    const ScenarioFile file = ScenarioFile::parse(RandomScenario(seed).yaml(), "random");
    const Scenario scenario = file.resolve();
    if (!strategy.empty() && name_of(scenario.training.strategy) != strategy) continue;
    const Predictor predictor(file, {});
    const SimulationResult fast = predictor.simulate(predictor.prepare(scenario));
    const double exact = Predictor(file, {}, {.exact = true}).samples_per_second(scenario);
    const double difference = 100 * (fast.samples_per_second / exact - 1);
    if (std::abs(difference) > 2) {
      fmt::print("seed {:3} {:+5.1f}%  {} {} {}; {}\n", seed, difference, scenario.training.framework,
                 name_of(scenario.training.placement), describe(scenario), join(fast.shortcuts, ", "));
    }
    for (const std::string& shortcut : fast.shortcuts) differences["with " + shortcut].push_back(std::abs(difference));
    for (const std::string& group : {name_of(scenario.training.strategy), std::string("all")})
      differences[group].push_back(std::abs(difference));
  }
  for (const auto& [name, values] : differences) {
    fmt::print("{:40} {:4} scenarios, {:4} within 2%  median {:.2f}%  largest {:.2f}%\n", name, values.size(),
               std::ranges::count_if(values, [](double value) { return value <= 2; }), median(values),
               std::ranges::max(values));
  }
  return std::ranges::max(differences["all"]) > 2 ? 1 : 0;
}

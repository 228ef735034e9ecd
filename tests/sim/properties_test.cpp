#include "bench/random_scenarios.hpp"
#include "core/forked.hpp"
#include "tests/sim/predicting.hpp"

namespace scalecast::testing {

TEST(Properties, NothingBeatsComputeAndLinksAndBytesAreConserved) {
  for (unsigned seed = 1000; seed < 1120; ++seed) {
    const ScenarioFile file = ScenarioFile::parse(RandomScenario(seed).yaml(), "s");
    const Predictor predictor(file, {});
    const Prepared prepared = predictor.prepare(file.resolve());
    const Cluster& cluster = prepared.scenario.cluster;
    const SimulationResult result = predictor.simulate(prepared);
    SCOPED_TRACE(seed);
    Seconds compute;
    for (const Operator& layer : prepared.scenario.model->operators())
      compute += std::get<op::Timed>(layer.operation).forward * 3;
    EXPECT_GE(result.step.value, compute.value * 0.995);
    EXPECT_LE(result.samples_per_second, predictor.speed_bound(prepared.scenario));
    for (int server = 0; server < prepared.plan.servers && cluster.servers.location == ServerLocation::dedicated;
         ++server) {
      EXPECT_LE(prepared.plan.server_payload(server).value / 2 * cluster.worker_count() / result.step.value,
                cluster.servers.bandwidth.value * 1.005);
    }
    if (prepared.plan.servers > 0) {
      EXPECT_NEAR(result.payload_per_step.value,
                  8.0 * static_cast<double>(prepared.scenario.model->trainable_parameters()), 1);
    }
    Seconds path;
    for (const Delay& delay : result.critical_path) path += delay.time;
    EXPECT_NEAR(path / result.step, 1, 1e-6);
  }
}

TEST(Properties, MoreBandwidthIsNeverClearlySlower) {
  for (unsigned seed = 2000; seed < 2080; ++seed) {
    const std::string yaml = RandomScenario(seed).yaml();
    const Prediction slower = predicted(yaml, {"cluster.network.bandwidth=4Gbps"});
    EXPECT_GE(predicted(yaml, {"cluster.network.bandwidth=6Gbps"}).samples_per_second, slower.samples_per_second * 0.98)
        << seed;
  }
}

TEST(Properties, ShortcutsStayWithinTwoPercentOfExact) {
  // bench/shortcuts has the full sample. Asynchronous runs take --exact too long for more than a few here.
  int asynchronous = 0;
  for (unsigned seed = 0; seed < 30; ++seed) {
    const std::string yaml = RandomScenario(seed).yaml();
    const Prediction fast = predicted(yaml);
    if (fast.scenario.training.strategy == Strategy::ps_async && ++asynchronous > 3) continue;
    EXPECT_NEAR(fast.samples_per_second / predicted(yaml, {}, {.exact = true}).samples_per_second, 1, 0.02) << seed;
  }
}

TEST(Properties, StragglersStallFoldedWorkersAsTheyDoExactOnes) {
  const std::string yaml = R"(
model: {layers: [{parameters: 5000, forward: 20ms}]}
training: {batch_size: 8, placement: sharded, stragglers: {probability: 0.02, delay: 1s}}
cluster: {workers: {count: 50}, servers: {count: 1}, network: {bandwidth: 100Gbps}}
)";
  for (const Names& changes : {Names{"training.strategy=ps_sync", "training.backup_workers=3"},
                               Names{"training.strategy=ps_async", "training.staleness=2"}}) {
    const Prediction fast = predicted(yaml, changes);
    EXPECT_FALSE(fast.shortcuts.empty());
    EXPECT_NEAR(fast.samples_per_second / predicted(yaml, changes, {.exact = true}).samples_per_second, 1, 0.08);
  }
}

TEST(Properties, TheSameSeedGivesTheSameBits) {
  const std::string yaml =
      "model: alexnet\ntraining: {batch_size: 64}\ncluster: {workers: {count: 3, gpu: T4}, servers: {count: 1}}";
  EXPECT_EQ(predicted(yaml, {}, {.seed = 5}).samples_per_second, predicted(yaml, {}, {.seed = 5}).samples_per_second);
  EXPECT_NE(predicted(yaml, {}, {.seed = 5}).samples_per_second, predicted(yaml, {}, {.seed = 6}).samples_per_second);
}

TEST(Forked, ACrashCostsOnlyItsOwnItem) {
  const std::vector<ForkedResult> results = map_forked(7, [](size_t i) {
    if (i == 2) std::_Exit(9);
    if (i == 3) throw RunError("refused");
    return std::to_string(i);
  });
  EXPECT_THAT(results[2].error, HasSubstr("died"));
  EXPECT_EQ(results[3].error, "refused");
  for (const size_t i : {0, 1, 4, 5, 6}) EXPECT_EQ(results[i].value, std::to_string(i));
}

}  // namespace scalecast::testing

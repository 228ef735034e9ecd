// The 80% range, and what an observation takes from it.

#include <fmt/core.h>

#include <cmath>

#include "tests/sim/predicting.hpp"

namespace scalecast::testing {

// The server's link allows about 75 samples/s, and the GPUs thirty times as many.
static const std::string link_bound_job = R"(
model: resnet50
training: {batch_size: 64, strategy: ps_async}
cluster: {workers: {count: 8, gpu: V100}, servers: {count: 1}, network: {bandwidth: 1Gbps}}
observed: [{samples_per_second: 70}]
)";

static double log_width(const Prediction& prediction) { return std::log(prediction.high / prediction.low); }

static double range_setting(const char* name) { return built_in_constants()["ranges"][name].as_number(); }

TEST(Range, OfOneGpuIsTheCatalogsUntilThatGpuIsObserved) {
  const auto alone = [](const std::string& observed) {
    return predicted(link_bound_job, {"training.strategy=single", "observed=" + observed});
  };
  constexpr double deviations = 2 * 1.2816;  // Between the 10th and the 90th percentile.
  const double own = range_setting("observed");
  EXPECT_NEAR(log_width(alone("null")), deviations * std::hypot(range_setting("catalog"), own), 0.005);
  // What is left is each of the two runs' own.
  EXPECT_NEAR(log_width(alone("[{samples_per_second: 300, set: {training.strategy: single}}]")),
              deviations * std::hypot(own, own), 0.005);
}

TEST(Range, AnObservationBoundByALinkSaysNothingOfTheGpu) {
  const Prediction blind = predicted(link_bound_job, {"training.strategy=single", "observed=null"});
  const Prediction told = predicted(link_bound_job, {"training.strategy=single"});
  EXPECT_NEAR(told.samples_per_second / blind.samples_per_second, 1, 0.02);
  EXPECT_NEAR(log_width(told) / log_width(blind), 1, 0.06);
  // It does tell of the link.
  EXPECT_LT(log_width(predicted(link_bound_job)), log_width(predicted(link_bound_job, {"observed=null"})));
}

TEST(Range, ASlowRunThatALinkBoundsIsNotBlamedOnTheGpu) {
  const std::string slow = std::string(link_bound_job).replace(link_bound_job.find("70"), 2, "55");
  EXPECT_NEAR(predicted(slow, {"training.strategy=single"}).samples_per_second /
                  predicted(slow, {"training.strategy=single", "observed=null"}).samples_per_second,
              1, 0.05);
}

TEST(Range, ReachesFurtherDownThanUpWhereAClusterCommunicates) {
  const Prediction p = predicted(link_bound_job, {"training.strategy=allreduce", "observed=null"});
  // The links are all that matters here, so the sides are as their factors.
  EXPECT_NEAR(std::log(p.samples_per_second / p.low) / std::log(p.high / p.samples_per_second),
              range_setting("below") / range_setting("above"), 0.15);
  EXPECT_GT(p.uncertainty.below, p.uncertainty.above);
  EXPECT_NEAR(p.uncertainty.chance_below(p.low / p.samples_per_second), 0.1, 1e-4);
  EXPECT_NEAR(p.uncertainty.chance_below(p.high / p.samples_per_second), 0.9, 1e-4);
}

TEST(Range, HoldsMostReportedSpeedsOfTwoConsumerGpus) {
  // huggingface/transformers#9371: steps a second on one RTX 3090, and on two under DDP.
  struct Report {
    const char* model;
    int tokens;
    double alone, with_nvlink, without_peer_to_peer;
  };
  int held = 0;
  for (const Report& report : {Report{"gpt2", 128, 20.448, 14.775, 6.663},
                               {"gpt2", 256, 13.148, 10.698, 5.646},
                               {"gpt2", 512, 6.886, 6.18, 4.065},
                               {"gpt2-medium", 128, 8.1, 5.981, 2.667},
                               {"gpt2-medium", 256, 5.021, 4.188, 2.238},
                               {"gpt2-medium", 512, 2.621, 2.433, 1.611},
                               {"gpt2-large", 128, 4.057, 3.04, 1.314}}) {
    const std::string job = fmt::format(R"(
model: {}
training: {{batch_size: 4, sequence_length: {}, precision: tf32, optimizer: adam, framework: pytorch}}
cluster: {{workers: {{gpus: 2, gpu: RTX3090, interconnect: nvlink3}}}}
observed: [{{steps_per_second: {}, set: {{cluster.workers.gpus: 1}}}}]
)",
                                        report.model, report.tokens, report.alone);
    for (const bool peers : {true, false}) {
      const Prediction p = predicted(job, {fmt::format("cluster.workers.peer_to_peer={}", peers)});
      const double measured = 2 * 4 * (peers ? report.with_nvlink : report.without_peer_to_peer);
      held += p.low <= measured && measured <= p.high ? 1 : 0;
    }
  }
  EXPECT_GE(held, 10);
}

TEST(BeyondData, SaysInWhatWayNoMeasurementIsAlike) {
  const auto ways = [](Names changes) {
    changes.emplace_back("observed=null");
    const Prediction prediction = predicted(link_bound_job, changes);
    EXPECT_EQ(join(prediction.warnings, " ").find("beyond our data") == std::string::npos,
              prediction.beyond_data.empty());
    return join(prediction.beyond_data, "; ");
  };
  EXPECT_EQ(ways({}), "");
  EXPECT_EQ(ways({"training.strategy=allreduce", "cluster.workers.count=256"}), "");
  EXPECT_THAT(ways({"training.strategy=allreduce", "cluster.workers.count=257"}), HasSubstr("257 devices"));
  EXPECT_THAT(ways({"cluster.workers={count: 20, gpu: V100, gpus: 8, processes: 8}"}), HasSubstr("160 workers"));
  EXPECT_THAT(ways({"cluster.network.rack_size=4", "cluster.network.oversubscription=2"}), HasSubstr("racks"));
}

}  // namespace scalecast::testing

#include "bench/random_scenarios.hpp"
#include "formats/scenario_file.hpp"
#include "model/zoo/zoo.hpp"
#include "plan/memory.hpp"
#include "plan/step_plan.hpp"
#include "tests/support/support.hpp"

namespace scalecast::testing {

static Scenario planned(const std::string& model, const std::string& training,
                        const std::string& cluster = "workers: {count: 2}") {
  return ScenarioFile::parse("model: " + model + "\ntraining: {" + training + "}\ncluster: {" + cluster + "}", "s")
      .resolve();
}

TEST(Buckets, PyTorchGivesResNet50ItsFiveAllReduces) {
  const StepPlan plan = plan_step(planned("resnet50", "batch_size: 1, framework: pytorch"));
  std::vector<double> elements;
  for (const Task& task : plan.tasks) {
    if (task.kind == TaskKind::all_reduce) elements.push_back(plan.payload(task).value / 4);
  }
  EXPECT_THAT(elements,
              ::testing::ElementsAre(2'049'000, 7'875'584, 6'563'840, 6'637'568, 2'431'040));  // From a DDP trace.
}

TEST(Placement, OnlySplittingSavesVgg16FromItsLargestLayer) {
  const auto busiest_share = [](const std::string& placement, int servers) {
    const StepPlan plan = plan_step(planned("vgg16", "batch_size: 1, placement: " + placement,
                                            "servers: {count: " + std::to_string(servers) + "}"));
    Bytes most;
    for (int server = 0; server < servers; ++server) most = std::max(most, plan.server_payload(server));
    return most / plan.payload_per_step();
  };
  EXPECT_NEAR(busiest_share("round_robin", 2), 0.9999, 1e-4);  // Kernels and biases alternate.
  EXPECT_NEAR(busiest_share("greedy", 10), 0.74, 0.01);
  EXPECT_NEAR(busiest_share("sharded", 10), 0.1, 1e-4);
  EXPECT_NEAR(busiest_share("partitioned", 10), 0.1, 2e-3);
}

TEST(Placement, SparseTablesSendOnlyTheRowsLookedUp) {
  const std::string model = "{layers: [{type: embedding, rows: 1M, width: 16, lookups: 5, gradient: sparse}]}";
  EXPECT_EQ(plan_step(planned(model, "batch_size: 10", "servers: {count: 1}")).payload_per_step(),
            Bytes(2 * 50 * (16 * 4 + 8)));
  EXPECT_EQ(
      plan_step(planned(model, "batch_size: 10, sparse_gradients: false", "servers: {count: 1}")).payload_per_step(),
      Bytes(2 * 64e6));
}

TEST(Plans, AreValidForEveryModelAndStrategy) {
  for (const BuiltInModel& model : built_in_models()) {
    for (const std::string& strategy : names_of(Strategy{})) {
      const Scenario scenario = planned(model.name, "batch_size: 2, accumulation: 2, strategy: " + strategy,
                                        "workers: {count: 3}, servers: {count: 3}");
      EXPECT_NO_THROW(verify(plan_step(scenario), *scenario.model)) << model.name << " " << strategy;
    }
  }
  for (unsigned seed = 0; seed < 200; ++seed) {
    const Scenario scenario = ScenarioFile::parse(RandomScenario(seed).yaml(), "s").resolve();
    EXPECT_NO_THROW(verify(plan_step(scenario), *scenario.model)) << seed;
  }
}

TEST(Plans, TheVerifierCatchesAGradientSentTooEarly) {
  const Scenario scenario = planned("alexnet", "batch_size: 1", "servers: {count: 2}");
  StepPlan plan = plan_step(scenario);
  plan.tasks.back().after.clear();
  EXPECT_THROW(verify(plan, *scenario.model), std::logic_error);
}

TEST(Memory, MarksWhatCannotFit) {
  const auto fits = [](const std::string& model, const std::string& training, const std::string& workers) {
    return device_memory(planned(model, training, "workers: {" + workers + "}")).fits();
  };
  EXPECT_TRUE(fits("resnet50", "batch_size: 128", "gpu: V100"));
  EXPECT_FALSE(fits("resnet50", "batch_size: 256", "gpu: V100"));
  EXPECT_TRUE(fits("resnet50", "batch_size: 256, precision: fp16", "gpu: V100"));
  // Adam keeps 16 bytes for each of 8 billion weights, unless they are sharded.
  EXPECT_FALSE(fits("llama3-8b", "batch_size: 1, precision: bf16, optimizer: adam", "gpu: H100, gpus: 8"));
  EXPECT_TRUE(
      fits("llama3-8b", "batch_size: 1, precision: bf16, optimizer: adam, strategy: fsdp", "gpu: H100, gpus: 8"));
}

}  // namespace scalecast::testing

// Files that users keep from the release: scenarios, profiles, catalogs and shards.

#include <map>

#include "tests/release/workspace.hpp"

namespace scalecast::testing {

TEST(ReleasedScenarios, EveryKeyAndChoiceIsStillAccepted) {
  const Workspace workspace;
  const Json keys = recorded("scenario_keys.json");
  // Keys with one value share a run, to save time; a refusal names its key.
  std::string together;
  for (const auto& [key, values] : keys.items()) {
    for (const std::string value : values) {
      const std::string change = " --set " + shell_word(key + "=" + value);
      if (values.size() == 1) {
        together += change;
      } else {
        workspace.output("simulate keys_job.yaml --no-advice" + change);
      }
    }
  }
  workspace.output("simulate keys_job.yaml --no-advice" + together);
}

TEST(ReleasedScenarios, EveryLayerStillBuildsTheSameWeights) {
  const Workspace workspace;
  for (const auto& [file, bytes] : {std::pair{"image_layers.yaml", 14768}, {"sequence_layers.yaml", 21872}}) {
    const Json result = workspace.result(std::string("simulate --no-advice --set training.precision=fp32 ") + file);
    EXPECT_EQ(result.at("memory").at("weights_bytes"), bytes) << file;
  }
}

// The release's `calibrate` wrote profile_v1.json for cpu_job.yaml. The speeds are the release's.
TEST(ReleasedProfile, ChangesThePredictionAsItDid) {
  const Workspace workspace;
  const std::string alone = "cpu_job.yaml --set training.strategy=single";
  EXPECT_NEAR(workspace.speed(alone) / 324'493, 1, 0.02);
  EXPECT_NEAR(workspace.speed(alone + " --profile profile_v1.json") / 428'569, 1, 0.02);
  EXPECT_NEAR(workspace.speed("cpu_job.yaml --profile profile_v1.json") / 203'676, 1, 0.02);
}

TEST(ReleasedProfile, StillSuppliesEveryMeasuredCost) {
  const Json result = Workspace().result("simulate cpu_job.yaml --no-advice --profile profile_v1.json");
  std::map<std::string, std::string> measured;
  for (const Json& assumption : result.at("assumptions")) {
    if (assumption.at("origin") == "measured") measured[assumption.at("key")] = assumption.at("value");
  }
  const std::map<std::string, std::string> released = {{"costs.server_message", "694 us"},
                                                       {"costs.worker_message", "694 us"},
                                                       {"costs.server_rate", "916 MB/s"},
                                                       {"costs.worker_rate", "916 MB/s"},
                                                       {"costs.update_rate", "21.1 GB/s"}};
  EXPECT_THAT(measured, ::testing::IsSupersetOf(released));
}

// Kernels are found by their text. If that is spelt anew, an old profile still opens but its timings go unused.
TEST(ReleasedProfile, EveryKernelTimingIsStillUsed) {
  const Workspace workspace;
  Json profile = recorded("profile_v1.json");
  // A whole step's time would hide the kernels', which are scaled to it.
  profile.at("compute").erase("step_by_threads");
  const auto speed_with = [&](const Json& edited) {
    workspace.write("edited.json", edited.dump());
    return workspace.speed("cpu_job.yaml --set training.strategy=single --profile edited.json");
  };
  const double unedited = speed_with(profile);
  for (size_t i = 0; i < profile["compute"].at("kernels").size(); ++i) {
    Json slowed = profile;
    Json& kernel = slowed["compute"]["kernels"][i];
    kernel["seconds"] = 1.0;
    const double step_seconds = 256 / speed_with(slowed);
    EXPECT_NEAR(step_seconds, 1 + 256 / unedited, 0.02) << kernel["kernel"];
  }
}

TEST(ReleasedCatalogs, EveryColumnIsStillRead) {
  const Workspace workspace;
  const auto expect_fields = [](const Json& listed, const Json& released) {
    ASSERT_EQ(listed.size(), 1);
    for (const auto& [field, value] : released.items()) EXPECT_EQ(listed[0].value(field, Json()), value) << field;
  };
  expect_fields(workspace.result("list gpus --catalog gpus.csv --gpu Example").at("gpus"), Json::parse(R"({
      "name": "Example-48GB", "aliases": ["Example"], "architecture": "Ampere", "memory_bytes": 51539607552,
      "memory_bytes_per_second": 1.2e12, "fp32_flops": 3e13, "tf32_flops": 1.2e14, "fp16_flops": 2.4e14,
      "bf16_flops": 2.4e14, "interconnect": "nvlink3"})"));
  expect_fields(
      workspace.result("list instances --catalog gpus.csv --catalog machines.csv --cloud lab").at("instances"),
      Json::parse(R"({
      "cloud": "lab", "name": "lab.4gpu", "gpu": "Example-48GB", "gpus": 4, "cpus": 32, "memory_bytes": 274877906944,
      "gbps": 25, "flow_gbps": 10, "rdma_gbps": 100, "usd_per_hour": 6.5, "spot_usd_per_hour": 2.5,
      "price_date": "2026-01-01"})"));
}

TEST(ReleasedCatalogs, AScenarioCanRentTheirMachines) {
  const Workspace workspace;
  workspace.write("lab.yaml", R"(
model: resnet18
catalogs: [gpus.csv, machines.csv]
training: {batch_size: 32}
cluster: {workers: {count: 2, instance: lab.4gpu}}
)");
  const Json result = workspace.result("simulate lab.yaml --no-advice");
  EXPECT_EQ(result.at("usd_per_hour"), 2 * 6.5);
  EXPECT_EQ(result.at("global_batch"), 2 * 4 * 32);
}

TEST(ReleasedShards, AreRefusedSinceAnotherProgramMadeThem) {
  const Workspace workspace;
  workspace.write("new_1.json", workspace.output("choose gpu_job.yaml --shard 1/2"));
  workspace.write("new_2.json", workspace.output("choose gpu_job.yaml --shard 2/2"));
  EXPECT_EQ(workspace.result("choose gpu_job.yaml --merge new_1.json new_2.json").at("best"),
            workspace.result("choose gpu_job.yaml").at("best"));
  for (const std::string shards : {"shard_1_of_2.json shard_2_of_2.json", "shard_1_of_2.json new_2.json"})
    EXPECT_THAT(workspace.run("choose gpu_job.yaml --merge " + shards).err, HasSubstr("run it again")) << shards;
}

}  // namespace scalecast::testing

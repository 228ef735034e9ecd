#include <nlohmann/json.hpp>

#include "tests/formats/fixtures.hpp"

namespace scalecast::testing {
namespace {

TEST(Clusters, MlEnginesMasterTrainsToo) {
  const Imported job = import_file(fixture("cluster.mlengine.yaml"));
  EXPECT_EQ(setting(job, "cluster.workers"), "{count: 4, instance: standard_gpu, gpus: 1, gpu: K80, cpus: 8}");
  EXPECT_EQ(setting(job, "cluster.servers.count"), "2");
  const Imported mixed = import_text(edited("cluster.mlengine.yaml", "*gpu_machine", "large_model"));
  EXPECT_EQ(setting(mixed, "cluster.workers.1.count"), "3");
  EXPECT_EQ(setting(import_text(edited("cluster.mlengine.yaml", "CUSTOM", "")), "cluster.workers.count"), "4");
  EXPECT_EQ(setting(import_text("trainingInput: {masterType: large_model, workerType: standard, workerCount: 20}"),
                    "cluster.workers.count"),
            "21");
  EXPECT_THAT(refusal_of("trainingInput: {scaleTier: PREMIUM_1}"), HasSubstr("input:1:28: this tier's machines"));
}

TEST(Clusters, VertexRolesGoByPosition) {
  const Imported job = import_file(fixture("cluster.vertex.yaml"));
  EXPECT_EQ(setting(job, "cluster.workers.count"), "3");
  EXPECT_EQ(setting(job, "cluster.workers.instance"), "n1-standard-32+4xV100");
  EXPECT_EQ(setting(job, "training.strategy"), "ps_sync");
  // The bare machine's price would leave out its GPUs.
  EXPECT_EQ(setting(import_text(edited("cluster.vertex.yaml", "count: 4", "count: 3")), "cluster.workers.instance"),
            "null");
  EXPECT_THAT(refusal_of(edited("cluster.vertex.yaml", "count: 5", "count: $SERVERS")),
              HasSubstr("this is a variable"));
}

TEST(Clusters, TfConfigInAShellScriptShowsSharedHosts) {
  EXPECT_EQ(setting(import_file(fixture("cluster.tfconfig.sh")), "cluster"),
            "{workers: {count: 2}, servers: {count: 1, location: colocated}}");
  EXPECT_EQ(setting(import_text(R"({"cluster": {"chief": ["c:1"], "worker": ["a:1"]}})"), "cluster.workers.count"),
            "2");
}

TEST(Clusters, AlternativesBecomeASearch) {
  const Imported elastic = import_file(fixture("cluster.kubeflow.yaml")),
                 task = import_file(fixture("cluster.skypilot.yaml"));
  EXPECT_EQ(setting(elastic, "cluster.workers"), "{count: 3, gpus: 2, gpu: T4, cpus: 6}");
  EXPECT_EQ(setting(elastic, "search"), "{cluster.workers.count: [2, 3, 4]}");
  EXPECT_THAT(setting(task, "search"), HasSubstr("{count: 4, gpus: 4, gpu: H100-SXM5-80GB, cpus: 8}"));
}

TEST(Measurements, PyTorchTraceGivesStepKernelsAndBuckets) {
  const Imported trace = import_file(fixture("trace.pytorch.json"));
  EXPECT_EQ(fact(trace, "step_seconds"), "0.1");
  EXPECT_EQ(fact(trace, "compute_kernel_seconds"), "0.06");
  EXPECT_EQ(fact(trace, "bucket_bytes"), "[4000, 12000]");
  EXPECT_EQ(setting(trace, "cluster.workers"), "{count: 2, gpus: 2, gpu: T4}");
  EXPECT_EQ(setting(trace, "training.batch_size"), "24");
}

TEST(Measurements, TimelineCountsEachKernelOnce) {
  const Imported timeline = import_file(fixture("trace.tensorflow.json"));
  EXPECT_EQ(fact(timeline, "step_seconds"), "0.001");
  EXPECT_EQ(fact(timeline, "compute_kernel_seconds"), "0.0007");
}

TEST(Measurements, IperfGivesTheNominalRateAndTheLatency) {
  EXPECT_EQ(setting(import_file(fixture("iperf.json")), "cluster.network"), "{bandwidth: 10Gbps, latency: 60us}");
  EXPECT_THAT(refusal_of(R"({"start": {}, "error": "unable to connect"})"),
              HasSubstr("iperf3 failed: \"unable to connect\""));
  EXPECT_THAT(refusal_of(read_text(fixture("iperf.json")).substr(0, 200)), HasSubstr("cut short"));
}

TEST(Measurements, NcclLogGivesACurveWithOrWithoutItsRanks) {
  const CollectiveProfile measured = import_file(fixture("nccl.txt")).collectives.at(0);
  EXPECT_EQ(std::pair(measured.ranks, measured.machines), std::pair(4, 2));
  ASSERT_EQ(measured.curve.size(), 2);
  EXPECT_DOUBLE_EQ(measured.curve[1].time.median.value, 0.05);
  const std::string log = read_text(fixture("nccl.txt"));
  EXPECT_EQ(import_text(log.substr(log.find("0: #       size"))).collectives.at(0).ranks, 4);
  EXPECT_THAT(refusal_of(edited("nccl.txt", "3.00", "1.50")), HasSubstr("do not fit an all-reduce"));
}

TEST(Measurements, TopologyCountsLinks) {
  EXPECT_EQ(setting(import_file(fixture("topology.txt")), "cluster.workers"), "{gpus: 4, interconnect: nvlink2}");
  EXPECT_EQ(setting(import_text("  GPU0 GPU1\nGPU0 X SYS\nGPU1 SYS X\n"), "cluster.workers.peer_to_peer"), "false");
}

TEST(Init, EveryFixtureGivesAScenarioThatSimulatesAndKeepsSecrets) {
  const Scratch folder;
  for (const char* name :
       {"cluster.kubeflow.yaml", "cluster.mlengine.yaml", "cluster.skypilot.yaml", "cluster.tfconfig.sh",
        "cluster.vertex.yaml", "huggingface.json", "iperf.json", "keras.json", "nccl.txt", "onnx.language.onnx",
        "summary.keras3.txt", "topology.txt", "trace.pytorch.json", "trace.tensorflow.json"}) {
    const Finished made = run_scalecast({"init", fixture(name), "-o", folder.path("job.yaml"), "--force"});
    ASSERT_EQ(made.status, 0) << name << made.err;
    const Finished simulated = run_scalecast({"simulate", folder.path("job.yaml")}),
                   inspected = run_scalecast({"inspect", fixture(name)});
    EXPECT_EQ(simulated.status + inspected.status, 0) << name << simulated.err << inspected.err;
    EXPECT_THAT(made.err + inspected.out + read_text(folder.path("job.yaml")), Not(HasSubstr("hunter2"))) << name;
  }
}

TEST(Init, MeasuredSpeedComesBackAndStaysWithItsMachine) {
  const Scratch folder;
  const std::string job = folder.path("job.yaml");
  ASSERT_EQ(run_scalecast({"init", "--model", "resnet18", "--gpu", "T4", "--batch-size", "64", "--samples-per-second",
                           "400", "--workers", "4", "-o", job})
                .status,
            0);
  EXPECT_THAT(read_text(job), ::testing::ContainsRegex("bandwidth: 10Gbps +# assumed"));
  EXPECT_NEAR(
      run_scalecast({"simulate", job, "--json", "--set", "cluster.workers.count=1"}).json()["samples_per_second"], 400,
      8);
}

TEST(Init, AnotherInstanceBringsItsOwnGpus) {
  const Scratch folder;
  const std::string job = folder.path("job.yaml");
  ASSERT_EQ(run_scalecast({"init", fixture("cluster.vertex.yaml"), "--instance", "p3.2xlarge", "-o", job}).status, 0);
  EXPECT_EQ(to_flow_yaml(read_yaml(job).at("cluster.workers")), "{count: 3, instance: p3.2xlarge}");
}

TEST(Init, TraceAloneReproducesItsStep) {
  const Scratch folder;
  ASSERT_EQ(run_scalecast({"init", fixture("trace.pytorch.json"), "-o", folder.path("job.yaml")}).status, 0);
  EXPECT_NEAR(run_scalecast({"simulate", folder.path("job.yaml"), "--json"}).json()["step_seconds"], 0.1, 0.003);
}

TEST(Init, OverwritesNothingUnaskedAndNeverAnInput) {
  const Scratch folder;
  const std::string old = folder.write("job.yaml", "num_nodes: 2\n");
  EXPECT_THAT(run_scalecast({"init", "--model", "25M", "-o", old}).err, HasSubstr("add --force"));
  EXPECT_THAT(run_scalecast({"init", old, "-o", old, "--force"}).err, HasSubstr("already uses that file"));
  EXPECT_THAT(run_scalecast({"init", "--model", "25M", "--bandwidth", "10", "-o", old, "--force"}).err,
              HasSubstr("--bandwidth: "));
  EXPECT_THAT(run_scalecast({"init", fixture("keras.json"), fixture("huggingface.json"), "-o", old, "--force"}).err,
              HasSubstr("already gives the model"));
  EXPECT_EQ(read_text(old), "num_nodes: 2\n");
}

TEST(Inspect, TakesBuiltInNames) {
  const nlohmann::json model = run_scalecast({"inspect", "ResNet-50", "--json"}).json();
  EXPECT_EQ(model["kind"], "model");
  EXPECT_EQ(model["trainable_parameters"], 25'557'032);
  EXPECT_EQ(model["variables"], 161);
  EXPECT_EQ(model["largest_variable_bytes"], 4 * 512 * 512 * 9);
  EXPECT_THAT(run_scalecast({"inspect", "resnet5"}).err, HasSubstr("did you mean"));
}

}  // namespace
}  // namespace scalecast::testing

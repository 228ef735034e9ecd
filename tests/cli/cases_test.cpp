// Each case reaches its verdict, and loses it when the cause is removed.

#include "tests/cli/commands.hpp"

namespace scalecast::testing {

static std::string case_file(int number) {
  for (const std::string& path : files_under("scenarios/cases", ".yaml")) {
    if (std::stoi(std::filesystem::path(path).filename().string()) == number) return path;
  }
  throw std::out_of_range("no case " + std::to_string(number));
}

class Case {
 public:
  explicit Case(int number) : path(case_file(number)), result(result_of("simulate", path)) {}

  std::string kind() const { return result["bottleneck"]["kind"]; }
  std::string detail() const { return result["bottleneck"].dump(); }
  std::string warnings() const { return result["warnings"].dump(); }
  Json with(const Names& changes) const { return result_of("simulate", path, changes, {"--no-advice"}); }
  std::string kind_with(const Names& changes) const { return with(changes)["bottleneck"]["kind"]; }
  bool range_holds(double measured) const {
    return result["samples_per_second_range"][0] <= measured && measured <= result["samples_per_second_range"][1];
  }

  /// The gain that the report shows for the idea whose text holds these words; 0 if it shows none.
  double gain(const std::string& words) const {
    for (const char* list : {"advice", "no_gain"}) {
      for (const Json& idea : result[list]) {
        if (idea["text"].get<std::string>().find(words) != std::string::npos) return speed(idea) / speed(result);
      }
    }
    return 0;
  }

  std::string path;
  Json result;
};

static auto no_gain() { return ::testing::DoubleNear(1, 0.05); }

TEST(Cases, AnEmbeddingFillsOneServersLink) {
  const Case c(1);
  EXPECT_EQ(c.kind(), "server_network");
  EXPECT_THAT(c.detail(), ::testing::AllOf(HasSubstr("embedding.weight"), HasSubstr("server 0")));
  EXPECT_THAT(c.warnings(), ::testing::AllOf(HasSubstr("slower than one device"), HasSubstr("time-outs")));
  EXPECT_THAT(c.gain("6 servers"), no_gain());
  EXPECT_GT(c.gain("Split every variable"), 1.3);
  EXPECT_GT(c.gain("sparse rows"), 3);
  EXPECT_GT(c.with({"training.sparse_gradients=true"})["speedup"], 1);
  EXPECT_EQ(c.kind_with({"training.sparse_gradients=true"}), "compute");
  EXPECT_THAT(result_of("choose", c.path)["best"]["cluster"].get<std::string>(),
              ::testing::ContainsRegex("^1 x [a-z_0-9]+ .[48] "));
}

TEST(Cases, GpusBuyNothingForASmallCnn) {
  const Case c(2);
  EXPECT_EQ(c.kind(), "server_cpu");
  EXPECT_LT(speed(c.result) / speed(c.with({"cluster.workers.instance=standard", "cluster.workers.count=5"})), 1.05);
  EXPECT_THAT(result_of("choose", c.path)["best"]["cluster"].get<std::string>(), HasSubstr("cores"));
  EXPECT_THAT(result_of("choose", c.path,
                        {"training.batch_size=2048", "goal.samples=1B", "goal.deadline=20h"})["best"]["cluster"]
                  .get<std::string>(),
              HasSubstr("K80"));
}

TEST(Cases, TheCoordinatorIsToldFromTheServersMessages) {
  const Case c(3);
  EXPECT_EQ(c.kind(), "coordinator");
  EXPECT_GT(c.gain("steps_per_execution"), 1.5);
  const Json relieved = c.with({"training.steps_per_execution=50"});
  EXPECT_EQ(relieved["bottleneck"]["kind"], "server_cpu");
  EXPECT_GT(speed(c.with({"training.steps_per_execution=50", "training.placement=round_robin"})),
            speed(relieved) * 1.3);
}

TEST(Cases, InputStarvesTheGpus) {
  const Case c(4);
  EXPECT_EQ(c.kind(), "input");
  EXPECT_THAT(c.detail(), HasSubstr("cores, not 8"));
  EXPECT_EQ(c.kind_with({"cluster.workers.cpus=32"}), "compute");
  const Case real_data(14);
  EXPECT_EQ(real_data.kind(), "input");
  EXPECT_EQ(real_data.kind_with({"training.input=null"}), "compute");
}

TEST(Cases, AnLstmWaitsForItsLaunches) {
  const Case c(5);
  EXPECT_EQ(c.kind(), "launch");
  EXPECT_THAT(speed(c.result) / speed(c.with({"cluster.workers.gpu=M60"})), no_gain());
  EXPECT_LT(speed(c.with({"cluster.workers.gpus=4", "training.batch_size=16"})), speed(c.result));
  EXPECT_GT(c.gain("batch of"), 3);
  EXPECT_GT(c.gain("XLA"), 2);
  EXPECT_THAT(c.gain("mixed precision"), no_gain());
  EXPECT_EQ(c.kind_with({"training.batch_size=32768"}), "compute");
}

TEST(Cases, QLearningWaitsForLaunchesAndNotForInput) {
  const Case c(6);
  EXPECT_EQ(c.kind(), "launch");
  EXPECT_LT(c.result["device_utilisation"], 0.3);
  EXPECT_EQ(c.kind_with({"training.batch_size=2048", "training.input=null"}), "compute");
  EXPECT_EQ(c.kind_with({"training.input.samples_per_second_per_host=300"}), "input");
}

TEST(Cases, MoreCoresDoNothingForATinyModel) {
  const Case c(7);
  EXPECT_THAT(c.warnings(), HasSubstr("56 threads exceed the 28 cores"));
  EXPECT_LT(speed(c.result) / speed(c.with({"training.threads=1"})), 1.3);
  EXPECT_EQ(c.with({"training.threads=28"})["warnings"].size(), 0);
  EXPECT_GT(
      speed(c.with({"training.batch_size=100k"})) / speed(c.with({"training.batch_size=100k", "training.threads=1"})),
      8);
}

TEST(Cases, TheServersSoftwareMakesAFasterNetworkUseless) {
  const Case c(8);
  EXPECT_EQ(c.kind(), "server_cpu");
  EXPECT_THAT(c.gain("network of"), no_gain());
  EXPECT_EQ(c.kind_with({"costs.server_rate=20GB/s", "costs.server_message=1us"}), "compute");
}

TEST(Cases, OneVariableMakesOneServerHot) {
  const Case c(9);
  EXPECT_THAT(c.detail(), ::testing::AllOf(HasSubstr("hidden1.weight"), HasSubstr("82% of all traffic")));
  EXPECT_GT(c.gain("MinSizePartitioner"), 1.5);
  const Json split = c.with({"training.placement=partitioned"});
  EXPECT_LT(split["servers"][0]["bytes_per_step"].get<double>() / split["payload_bytes_per_step"].get<double>(), 0.35);
}

TEST(Cases, TrafficTellsSparseFromDense) {
  const Case c(10);
  EXPECT_EQ(c.result["tables"][0]["dense_bytes"], 8e8);
  EXPECT_EQ(c.result["tables"][0]["sparse_bytes"], 500 * 40 * (5 * 4 + 8));
  EXPECT_GT(c.result["servers"][0]["bytes_per_step"], 1.6e9);
  EXPECT_LT(c.with({"training.sparse_gradients=true"})["servers"][0]["bytes_per_step"], 1.2e6);
}

TEST(Cases, GatheredSparseRowsLoseToADenseRing) {
  const Case c(11);
  EXPECT_EQ(c.kind(), "worker_network");
  EXPECT_GT(c.gain("dense tensor"), 1.5);
  EXPECT_LE(c.result["tables"][0]["dense_wins_from_workers"], 4);
  EXPECT_GT(speed(c.with({"training.batch_size=1"})),
            speed(c.with({"training.batch_size=1", "training.sparse_gradients=false"})));
}

TEST(Cases, MoreShardsMeanMoreMessages) {
  const Case c(12);
  EXPECT_EQ(c.kind(), "server_cpu");
  const Json whole = c.with({"training.placement=partitioned"});
  EXPECT_LT(whole["servers"][0]["messages_per_step"].get<double>(),
            c.result["servers"][0]["messages_per_step"].get<double>() / 2);
  EXPECT_GT(speed(whole), speed(c.result) * 1.1);
  EXPECT_LT(speed(c.with({"training.placement=partitioned", "costs.server_message=0s"})),
            speed(c.with({"costs.server_message=0s"})));
}

TEST(Cases, OneTcpFlowMakesTwoMachinesSlowerThanOne) {
  const Case c(13);
  EXPECT_THAT(c.detail(), HasSubstr("one TCP connection"));
  EXPECT_GT(c.gain("one machine"), 1.2);
  EXPECT_THAT(c.gain("network of"), no_gain());
  EXPECT_GT(speed(c.with({"cluster.network.transport=rdma"})), 1532);
  EXPECT_TRUE(c.range_holds(547));
  EXPECT_GT(c.gain("16 connections"), 2);
  // Where NCCL is taken to open its many sockets, the report says so.
  const Json many_sockets = c.with({"cluster.network.streams=null"});
  EXPECT_THAT(many_sockets["bottleneck"].dump(), Not(HasSubstr("one TCP connection")));
  EXPECT_THAT(many_sockets["assumptions"].dump(), HasSubstr("16 for each ring"));
}

TEST(Cases, StragglersSetThePace) {
  const Case c(15);
  EXPECT_EQ(c.kind(), "stragglers");
  EXPECT_GT(c.gain("asynchronously"), 1.5);
  EXPECT_GT(c.gain("Do not wait"), 1.2);
  EXPECT_EQ(c.kind_with({"training.stragglers=null"}), "compute");
}

TEST(Cases, CheckpointStallsCountInTheTimeToFinish) {
  const Case c(16);
  EXPECT_EQ(c.kind(), "checkpoint");
  const Json background = c.with({"training.checkpoint.stall=0.54s"});
  EXPECT_EQ(background["bottleneck"]["kind"], "compute");
  EXPECT_NEAR(c.result["hours"].get<double>() / background["hours"].get<double>(), 47.3 / 20.54, 0.05);
}

TEST(Cases, ShardedTablesFitButTheirAllToAllFillsTheNetwork) {
  const Case c(20);
  EXPECT_EQ(c.result["memory"]["fits"], true);
  EXPECT_EQ(c.with({"training.embeddings=replicated"})["memory"]["fits"], false);
  EXPECT_EQ(c.kind(), "worker_network");
  EXPECT_THAT(c.detail(), HasSubstr("lookups by all-to-all"));
  EXPECT_TRUE(c.range_holds(3 * c.result["global_batch"].get<double>()));
  EXPECT_THAT(c.result["advice"][0]["text"].get<std::string>(), HasSubstr("one machine"));
  EXPECT_GT(c.gain("one machine"), 2);
  EXPECT_NE(c.kind_with({"cluster.workers.count=1"}), "worker_network");
}

TEST(Cases, TwoGpusWithoutPeerToPeerAreSlowerThanOne) {
  const Case c(21);
  EXPECT_EQ(c.kind(), "interconnect");
  EXPECT_THAT(c.detail(), HasSubstr("PCIe through the host"));
  EXPECT_THAT(c.warnings(), HasSubstr("slower than one device"));
  EXPECT_TRUE(c.range_holds(6.663 * 8));
  EXPECT_GT(c.gain("Enable peer-to-peer"), 1.5);
  const Json ddp = c.with({"cluster.workers.peer_to_peer=true"});
  EXPECT_GT(ddp["speedup"], 1);
  EXPECT_LT(speed(c.with({"cluster.workers.peer_to_peer=true", "training.strategy=data_parallel"})), speed(ddp) / 1.1);
}

TEST(Cases, ServersLoseToAllReduce) {
  const Case c(23);
  EXPECT_GT(c.gain("all-reduce"), 1.05);
  EXPECT_THAT(c.gain("4 servers"), no_gain());
  const double horovod = speed(c.with({"training.framework=horovod", "training.strategy=allreduce"}));
  EXPECT_GT(horovod, speed(c.result) * 1.02);
  EXPECT_LT(speed(c.with({"cluster.network.bandwidth=1Gbps"})),
            speed(c.with({"cluster.network.bandwidth=1Gbps", "training.strategy=allreduce"})) / 1.2);
}

TEST(Cases, AdviceReproducesWithItsSettings) {
  const Case c(1);
  for (const Json& advice : c.result["advice"])
    EXPECT_EQ(speed(c.with(as_changes(advice["set"]))), speed(advice)) << advice["text"];
}

}  // namespace scalecast::testing

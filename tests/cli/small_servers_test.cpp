// A table and its optimizer's state that are far too large for their server.

#include "tests/cli/commands.hpp"

namespace scalecast::testing {

// 128 GB of rows, and twice as much for Adam, on a server with 16 GiB.
static const std::string large_table = R"(
model:
  layers:
    - {type: embedding, rows: 500M, width: 64, lookups: 50, gradient: sparse}
    - {type: dense, units: 512, activation: relu}
    - {type: dense, units: 2}
training: {batch_size: 1024, framework: tensorflow, strategy: ps_async, optimizer: adam, placement: partitioned}
cluster:
  workers: {count: 12, instance: c5.4xlarge}
  servers: {count: 1, instance: c5.2xlarge}
goal: {samples: 2B, deadline: 24h}
)";

TEST(SmallServers, TheReportCountsTheServersThatItTakesAndNamesDenseAdam) {
  const Scratch scratch;
  const std::string path = scratch.write("table.yaml", large_table);
  const Json result = result_of("simulate", path);
  EXPECT_EQ(result["memory"]["fits"], false);
  EXPECT_EQ(result["chance_late"], 1);
  EXPECT_THAT(result["warnings"].dump(), HasSubstr("need 23 such servers"));  // 384 GB over 17.18 GB
  EXPECT_THAT(result["bottleneck"].dump(), HasSubstr("dense Adam passes over all 128 GB"));
  EXPECT_EQ(result_of("simulate", path, as_changes(result["advice"][0]["set"]), {"--no-advice"})["memory"]["fits"],
            true);
  EXPECT_EQ(result_of("simulate", path, {"cluster.servers.count=22"}, {"--no-advice"})["memory"]["fits"], false);
  EXPECT_THAT(result["advice"].dump(), HasSubstr("sparse optimizer"));
  // That would put the whole table on every worker.
  EXPECT_THAT(result["advice"].dump(), Not(HasSubstr("all-reduce")));
  EXPECT_THAT(result["advice"].dump(), HasSubstr("Use 2 servers. It still does not fit."));
}

TEST(SmallServers, ChooseRecommendsOnlyWhatHoldsTheTable) {
  const Scratch scratch;
  const Json choice = result_of("choose", scratch.write("table.yaml", large_table));
  EXPECT_GT(choice["best"]["speedup"], 1);
  for (const Json& candidate : choice["candidates"])
    EXPECT_TRUE(candidate["meets_goal"] == false || candidate["memory"]["fits"] == true) << candidate["cluster"];
  EXPECT_EQ(choice["best"]["meets_goal"], true);
}

}  // namespace scalecast::testing

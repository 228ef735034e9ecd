#include "reports/shards.hpp"

#include <fmt/format.h>

#include "core/yaml.hpp"

namespace scalecast {
namespace {

constexpr size_t runners_up = 8;

/// FNV-1a, because std::hash may differ between the machines that ran the shards.
std::string digest(const std::string& text) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char c : text) hash = (hash ^ c) * 0x100000001b3;
  return fmt::format("{:016x}", hash);
}

}  // namespace

std::string shard_text(const SearchResult& result, const SearchOptions& options, const std::string& inputs) {
  std::set<size_t> finalists;
  for (size_t place = 0; place < result.candidates.size(); ++place) {
    if (place < runners_up || result.candidates[place].on_frontier) finalists.insert(result.candidates[place].index);
  }
  return fmt::format(
      R"({{"search": "{}", "shard": {}, "shards": {}, "considered": {}, "simulated": {}, "finalists": [{}]}})"
      "\n",
      digest(inputs), options.shard, options.shards, result.considered, result.simulated, fmt::join(finalists, ", "));
}

MergedShards read_shards(const std::vector<std::string>& paths, const std::string& inputs) {
  MergedShards merged;
  std::set<Count> seen;
  Count shards = 0;
  for (const std::string& path : paths) {
    const Node shard = read_yaml(path);
    if (!shard["finalists"].is_list()) throw InputError({path}, "not the output of `choose --shard`");
    at_position({path}, [&] {
      if (shard["search"].text() != digest(inputs))
        shard["search"].fail("this shard is from another scenario, profile or seed");
      if (shards != 0 && shards != shard["shards"].as_count())
        shard["shards"].fail("this shard is from a search that was split another way");
      shards = shard["shards"].as_count();
      if (!seen.insert(shard["shard"].as_count()).second) shard["shard"].fail("this shard is given twice");
      merged.simulated += shard["simulated"].as_count();
      for (const Node& index : shard["finalists"].items()) merged.finalists.insert(index.as_count());
    });
  }
  for (Count shard = 1; shard <= shards; ++shard) {
    if (!seen.contains(shard % shards))
      throw InputError(fmt::format("shard {}/{} is missing, and it may hold the best candidate", shard, shards));
  }
  return merged;
}

}  // namespace scalecast

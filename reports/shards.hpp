#pragma once

// What each part of a sharded search hands to the merge: the candidates that could win, by their place in the search.

#include <string>
#include <vector>

#include "advise/search.hpp"

namespace scalecast {

/// `inputs` is any text that is the same exactly when the searches are.
std::string shard_text(const SearchResult& result, const SearchOptions& options, const std::string& inputs);

struct MergedShards {
  std::set<size_t> finalists;
  size_t simulated = 0;
};

/// Throws an InputError unless the files are all the shards of this search.
MergedShards read_shards(const std::vector<std::string>& paths, const std::string& inputs);

}  // namespace scalecast

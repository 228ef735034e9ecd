// Round-robin, greedy and partitioned placement follow TensorFlow's device setters and MinSizePartitioner.

#include "plan/placement.hpp"

#include <algorithm>
#include <cmath>

namespace scalecast {
namespace {

constexpr size_t most_pieces = 2'000'000;

/// The rows of a sparse variable, or the elements of a dense one.
Count divisible_units(const Variable& variable) {
  return variable.sparse_lookups > 0 ? variable.rows() : variable.elements();
}

Count shard_count(const Variable& variable, const Training& training, int servers) {
  Count wanted = training.placement == Placement::sharded ? servers : 1;
  if (training.placement == Placement::partitioned) {
    wanted = std::llround(std::ceil(Bytes(4 * static_cast<double>(variable.elements())) / training.min_shard));
  }
  return std::max<Count>(1, std::min<Count>({wanted, servers, divisible_units(variable)}));
}

Piece make_piece(const Scenario& scenario, int index, Count shard, Count shards) {
  const Variable& variable = scenario.model->variables()[index];
  const Training& training = scenario.training;
  const Count units = divisible_units(variable);
  const Count width = variable.elements() / units;
  const Count first = shard * (units / shards) + std::min(shard, units % shards);
  const Count count = units / shards + (shard < units % shards ? 1 : 0);
  Piece piece{.variable = index, .first_element = first * width, .elements = count * width};
  auto values = static_cast<double>(piece.elements);
  if (variable.sparse_lookups > 0) {
    const Count samples = training.batch_size * training.accumulation * scenario.cluster.workers[0].devices();
    piece.sparse_rows = static_cast<double>(variable.sparse_lookups) * static_cast<double>(samples) *
                        static_cast<double>(count) / static_cast<double>(units);
    piece.ids = Bytes(piece.sparse_rows * sizeof(Count));
    values = piece.sparse_rows * static_cast<double>(width);
  }
  piece.values = Bytes(values * element_bytes(training.wire_precision));
  return piece;
}

}  // namespace

std::vector<Piece> place_variables(const Scenario& scenario) {
  const int servers = scenario.cluster.servers.count;
  const std::vector<Variable>& variables = scenario.model->variables();
  std::vector<Piece> pieces;
  std::vector<Count> stored(servers);
  for (size_t index = 0; index < variables.size(); ++index) {
    if (!variables[index].trainable || variables[index].elements() == 0) continue;
    const Count shards = shard_count(variables[index], scenario.training, servers);
    for (Count shard = 0; shard < shards; ++shard) {
      Piece piece = make_piece(scenario, static_cast<int>(index), shard, shards);
      if (servers > 0) {
        const bool greedy = scenario.training.placement == Placement::greedy;
        piece.server =
            static_cast<int>(greedy ? std::ranges::min_element(stored) - stored.begin() : pieces.size() % servers);
        stored[piece.server] += piece.elements;
      }
      pieces.push_back(piece);
    }
    if (pieces.size() > most_pieces) throw InputError("this placement makes more than the limit of 2,000,000 pieces");
  }
  return pieces;
}

}  // namespace scalecast

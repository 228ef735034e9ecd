#include "model/stages.hpp"

#include <algorithm>
#include <numeric>

#include "model/primitives.hpp"

namespace scalecast {
namespace {

/// For each operator, the last one that reads its output. Inputs are read where they are needed, and never sent on.
std::vector<int> last_readers(const Graph& model) {
  const std::vector<Operator>& operators = model.operators();
  std::vector<int> last(operators.size(), -1);
  for (int index = 0; index < std::ssize(operators); ++index) {
    for (const int input : operators[index].inputs) {
      if (!std::holds_alternative<op::Input>(operators[input].operation)) last[input] = index;
    }
  }
  return last;
}

/// The operators at which a stage may begin, from 0.
std::vector<int> possible_starts(const Graph& model) {
  const std::vector<Operator>& operators = model.operators();
  std::vector<int> starts;
  if (has_blocks(model)) {
    for (int index = 0; index < std::ssize(operators); ++index) {
      if (operators[index].starts_block) starts.push_back(index);
    }
    starts[0] = 0;  // The embedding goes with the first block.
    return starts;
  }
  const std::vector<int> last = last_readers(model);
  std::vector<int> ending_at(operators.size());
  int passing = 0;
  for (int index = 0; index < std::ssize(operators); ++index) {
    const bool works =
        !operators[index].variables.empty() || std::holds_alternative<op::Timed>(operators[index].operation);
    if (index == 0 || (passing == 1 && works)) starts.push_back(index);
    passing -= ending_at[index];
    if (last[index] < 0) continue;
    ++passing;
    ++ending_at[last[index]];
  }
  return starts;
}

/// In FLOPs. Only proportions matter, so bytes and stated times are converted at the rates of a usual GPU.
double work_of(const Graph& model, OperatorRange range) {
  constexpr double flops_per_byte = 20, flops_per_second = 2e13;
  double work = 0;
  for (int index = range.first; index < range.end; ++index) {
    if (const auto* timed = std::get_if<op::Timed>(&model.operators()[index].operation))
      work += timed->forward.value * flops_per_second;
    const std::optional<Kernel> kernel = model.kernel(index, Pass::forward, 1, Precision::fp32);
    for (const Primitive& call : kernel ? primitives(*kernel) : std::vector<Primitive>())
      work += (call.flops() > 0 ? call.flops() : call.bytes * flops_per_byte) * call.repeats;
  }
  return work;
}

/// Fills each stage up to `limit`, leaving a part for every later one. The last takes the rest.
std::vector<int> fill_stages(const std::vector<double>& work, int stages, double limit) {
  std::vector<int> parts(stages);
  int next = 0;
  for (int stage = 0; stage < stages; ++stage) {
    const int later = stages - 1 - stage;
    for (double held = 0; next + later < std::ssize(work); held += work[next++], ++parts[stage]) {
      if (parts[stage] > 0 && later > 0 && held + work[next] > limit) break;
    }
  }
  return parts;
}

/// The number of parts in each stage, by bisection on the least limit that the last stage keeps too.
std::vector<int> balance(const std::vector<double>& work, int stages) {
  double low = std::ranges::max(work), high = std::accumulate(work.begin(), work.end(), 0.0);
  while (high - low > 1e-6 * high) {
    const double limit = (low + high) / 2;
    const int in_last = fill_stages(work, stages, limit).back();
    (std::accumulate(work.end() - in_last, work.end(), 0.0) <= limit ? high : low) = limit;
  }
  return fill_stages(work, stages, high);
}

}  // namespace

bool has_blocks(const Graph& model) { return std::ranges::any_of(model.operators(), &Operator::starts_block); }

int most_stages(const Graph& model) { return static_cast<int>(possible_starts(model).size()); }

std::vector<OperatorRange> cut_into_stages(const Graph& model, int stages) {
  const int operators = static_cast<int>(model.operators().size());
  if (stages == 1) return {{0, operators}};
  std::vector<int> bounds = possible_starts(model);
  const int count = static_cast<int>(bounds.size());
  bounds.push_back(operators);
  std::vector<int> parts;
  if (has_blocks(model)) {
    for (int stage = 0; stage < stages; ++stage) parts.push_back(count / stages + (stage < count % stages ? 1 : 0));
  } else {
    std::vector<double> work;
    for (int part = 0; part < count; ++part) work.push_back(work_of(model, {bounds[part], bounds[part + 1]}));
    parts = balance(work, stages);
  }
  std::vector<OperatorRange> ranges;
  int taken = 0;
  for (const int in_stage : parts) {
    ranges.push_back({bounds[taken], bounds[taken + in_stage]});
    taken += in_stage;
  }
  return ranges;
}

Count values_crossing(const Graph& model, int boundary) {
  const std::vector<int> last = last_readers(model);
  Count values = 0;
  for (int index = 0; index < boundary; ++index) {
    if (last[index] >= boundary) values += element_count(model.operators()[index].output);
  }
  return values;
}

}  // namespace scalecast

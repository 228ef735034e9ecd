#pragma once

#include <algorithm>

#include "exec/device/numbers.hpp"

namespace scalecast {

/// A fixed data set that repeats. Only a few classes occur, some more often than others, and every input hints at
/// the label, so that any model's loss falls within a few steps. Ids spread evenly over their vocabulary.
class SyntheticData {
 public:
  SyntheticData(Count classes, std::uint64_t seed)
      : classes_(std::min<Count>(classes, 10)), stream_(substream(~seed, 0)) {}

  /// The sample's place in the data set.
  static Count place(Count sample) { return sample % 1024; }

  Count label(Count sample) const {
    const double draw = uniform(stream_, place(sample));
    return static_cast<Count>(draw * draw * draw * static_cast<double>(classes_));
  }

  /// The stream from which the operator `input` draws.
  std::uint64_t stream(int input) const { return substream(stream_, input); }

  Count id(int input, const op::Input& shape, Count sample, Count position) const {
    if (shape.positions) return position % shape.vocabulary;
    const auto drawn =
        static_cast<Count>(substream(substream(stream(input), place(sample)), position) % shape.vocabulary);
    const Count hinting = drawn - drawn % classes_ + label(sample);
    return hinting < shape.vocabulary ? hinting : drawn;
  }

 private:
  Count classes_;
  std::uint64_t stream_;
};

}  // namespace scalecast

#pragma once

// Loops that sum along rows or columns.

#include "exec/device/numbers.hpp"

namespace scalecast::loop {

/// Calls `across<T>(row, lanes)` for each row. The lanes are a CPU's vector or a GPU's block of threads: they share
/// out `each`, `sum` and `largest` over `count` columns, and all of them get the result.
struct Rows {
  Count rows = 1, columns = 0;
};

/// Writes to `totals` the sum of `term<T>(row, column)` down each column.
struct Columns {
  Count rows = 1, columns = 0;
  float* totals = nullptr;
};

inline constexpr float norm_epsilon = 1e-5F;

/// Layer norm, or RMS norm when there is no `shift`. Keeps each row's mean and 1 / deviation in `moments`.
struct Normalise : Rows {
  const void* x;
  const float *scale, *shift;
  float* moments;
  void* y;
  template <class T, class Lanes>
  SCALECAST_ANYWHERE void across(Count row, Lanes lanes) const {
    const Count first = row * columns;
    const auto width = static_cast<float>(columns);
    const float mean = shift == nullptr ? 0 : lanes.sum(columns, [&](Count i) { return get<T>(x, first + i); }) / width;
    const auto centred = [&](Count i) { return get<T>(x, first + i) - mean; };
    const float gain =
        1 / sqrtf(lanes.sum(columns, [&](Count i) { return centred(i) * centred(i); }) / width + norm_epsilon);
    if (shift == nullptr) {
      lanes.each(columns, [&](Count i) { put<T>(y, first + i, centred(i) * gain * scale[i]); });
    } else {
      lanes.each(columns, [&](Count i) { put<T>(y, first + i, centred(i) * gain * scale[i] + shift[i]); });
    }
    lanes.each(2, [&](Count i) { moments[2 * row + i] = i == 0 ? mean : gain; });
  }
};

struct NormaliseGradient : Rows {
  const void *x, *dy;
  const float *scale, *moments;
  bool rms;
  void* dx;
  template <class T, class Lanes>
  SCALECAST_ANYWHERE void across(Count row, Lanes lanes) const {
    const Count first = row * columns;
    const float width = static_cast<float>(columns), mean = moments[2 * row], gain = moments[2 * row + 1];
    const auto normal = [&](Count i) { return (get<T>(x, first + i) - mean) * gain; };
    const auto pull = [&](Count i) { return get<T>(dy, first + i) * scale[i]; };
    const float common = rms ? 0 : lanes.sum(columns, pull) / width;
    const float along = lanes.sum(columns, [&](Count i) { return pull(i) * normal(i); }) / width;
    lanes.each(columns, [&](Count i) { put<T>(dx, first + i, gain * (pull(i) - common - normal(i) * along)); });
  }
};

struct NormScaleGradient : Columns {
  const void *x, *dy;
  const float* moments;
  template <class T>
  SCALECAST_ANYWHERE float term(Count row, Count i) const {
    return get<T>(dy, row * columns + i) * (get<T>(x, row * columns + i) - moments[2 * row]) * moments[2 * row + 1];
  }
};

struct ColumnSums : Columns {
  const void* x;
  template <class T>
  SCALECAST_ANYWHERE float term(Count row, Count i) const {
    return get<T>(x, row * columns + i);
  }
};

/// Below e^-60 a share no longer counts, and would slow a CPU with denormal numbers.
SCALECAST_ANYWHERE float bounded_exp(float x) { return expf(fmaxf(x, -60)); }

/// In place, on square matrices of attention scores.
struct Softmax : Rows {
  void* scores;
  float scale;
  bool causal;
  template <class T, class Lanes>
  SCALECAST_ANYWHERE void across(Count row, Lanes lanes) const {
    const Count first = row * columns, seen = causal ? row % columns + 1 : columns;
    const float top = lanes.largest(seen, [&](Count i) { return get<T>(scores, first + i); });
    const float total = lanes.sum(seen, [&](Count i) {
      const float weight = bounded_exp(scale * (get<T>(scores, first + i) - top));
      put<T>(scores, first + i, weight);
      return weight;
    });
    lanes.each(seen, [&](Count i) { put<T>(scores, first + i, get<T>(scores, first + i) / total); });
    lanes.each(columns - seen, [&](Count i) { put<T>(scores, first + seen + i, 0); });
  }
};

/// In place on `gradient`.
struct SoftmaxGradient : Rows {
  const void* shares;
  void* gradient;
  float scale;
  template <class T, class Lanes>
  SCALECAST_ANYWHERE void across(Count row, Lanes lanes) const {
    const Count first = row * columns;
    const float mean =
        lanes.sum(columns, [&](Count i) { return get<T>(shares, first + i) * get<T>(gradient, first + i); });
    lanes.each(columns, [&](Count i) {
      put<T>(gradient, first + i, scale * get<T>(shares, first + i) * (get<T>(gradient, first + i) - mean));
    });
  }
};

struct CrossEntropy : Rows {
  const void* logits;
  const Count* labels;
  Count rows_per_label;
  float *log_totals, *losses;
  template <class T, class Lanes>
  SCALECAST_ANYWHERE void across(Count row, Lanes lanes) const {
    const auto logit = [&](Count i) { return get<T>(logits, row * columns + i); };
    const float top = lanes.largest(columns, logit);
    const float log_total = top + logf(lanes.sum(columns, [&](Count i) { return bounded_exp(logit(i) - top); }));
    lanes.each(1, [&](Count /*i*/) {
      log_totals[row] = log_total;
      losses[row] = log_total - logit(labels[row / rows_per_label]);
    });
  }
};

}  // namespace scalecast::loop

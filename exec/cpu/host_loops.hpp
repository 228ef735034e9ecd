#pragma once

// Runs our own kernels on the host.

#include <algorithm>
#include <type_traits>

#include "exec/device/loops.hpp"

namespace scalecast {

/// In fp32 or bf16, with the widest vectors that help. One thread means the calling one.
void run_on_host(const Loop& loop, Precision precision, int threads);

struct VectorLanes {
  template <class Work>
  void each(Count count, Work work) const {
#pragma omp simd
    for (Count i = 0; i < count; ++i) work(i);
  }

  template <class Term>
  float sum(Count count, Term term) const {
    float total = 0;
    for (Count i = 0; i < count; ++i) total += term(i);
    return total;
  }

  template <class Term>
  float largest(Count count, Term term) const {
    float top = term(0);
    for (Count i = 1; i < count; ++i) top = std::fmax(top, term(i));
    return top;
  }
};

/// Share number `part` of the loop's work, out of `parts` that may run at once.
template <class T, class Body>
void run_share(const Body body, Count part, Count parts) {
  constexpr Count cache_line = 32;  // In the narrowest elements.
  const bool by_rows =
      std::is_base_of_v<loop::Rows, Body> ||
      (std::is_base_of_v<loop::Elements, Body> && !std::is_same_v<loop::Scatter, Body> && body.rows >= 2 * parts);
  const auto row_edge = [&](Count share) { return body.rows * share / parts; };
  const auto column_edge = [&](Count share) {
    return share == parts ? body.columns : body.columns * share / parts / cache_line * cache_line;
  };
  const Count first_row = by_rows ? row_edge(part) : 0, end_row = by_rows ? row_edge(part + 1) : body.rows;
  const Count first = by_rows ? 0 : column_edge(part), end = by_rows ? body.columns : column_edge(part + 1);
  if constexpr (std::is_base_of_v<loop::Columns, Body>) std::fill(body.totals + first, body.totals + end, 0.0F);
  for (Count row = first_row; row < end_row; ++row) {
    if constexpr (std::is_base_of_v<loop::Rows, Body>) {
      body.template across<T>(row, VectorLanes());
    } else if constexpr (std::is_base_of_v<loop::Columns, Body>) {
#pragma omp simd
      for (Count i = first; i < end; ++i) body.totals[i] += body.template term<T>(row, i);
    } else {
#pragma omp simd
      for (Count i = first; i < end; ++i) body.template at<T>(row, i);
    }
  }
}

}  // namespace scalecast

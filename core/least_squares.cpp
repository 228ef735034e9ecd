#include "core/least_squares.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace scalecast {
namespace {

double dot(const Vector& a, const Vector& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

}  // namespace

Vector solve_symmetric(Matrix a, Vector b) {
  const size_t size = b.size();
  for (size_t pivot = 0; pivot < size; ++pivot) {
    for (size_t row = pivot + 1; row < size; ++row) {
      const double factor = a[row][pivot] / a[pivot][pivot];
      for (size_t column = pivot; column < size; ++column) a[row][column] -= factor * a[pivot][column];
      b[row] -= factor * b[pivot];
    }
  }
  for (size_t row = size; row-- > 0;) {
    for (size_t column = row + 1; column < size; ++column) b[row] -= a[row][column] * b[column];
    b[row] /= a[row][row];
  }
  return b;
}

Fitted least_squares(const std::function<Vector(const Vector&)>& residuals, Vector start, const FitOptions& options) {
  const size_t size = start.size();
  Fitted best{std::move(start), {}, Matrix(size, Vector(size))};
  best.residuals = residuals(best.parameters);
  double damping = 1e-4;
  for (int iteration = 0; iteration < options.iterations; ++iteration) {
    Matrix slopes;
    for (size_t i = 0; i < size; ++i) {
      Vector probed = best.parameters;
      probed[i] += options.probe;
      Vector& slope = slopes.emplace_back(residuals(probed));
      for (size_t row = 0; row < slope.size(); ++row) slope[row] = (slope[row] - best.residuals[row]) / options.probe;
    }
    Vector descent(size);
    for (size_t i = 0; i < size; ++i) {
      descent[i] = -dot(slopes[i], best.residuals);
      for (size_t j = 0; j <= i; ++j) best.normal[i][j] = best.normal[j][i] = dot(slopes[i], slopes[j]);
    }
    const double before = dot(best.residuals, best.residuals);
    double after = before;
    for (int attempt = 0; attempt < 5 && after >= before; ++attempt) {
      Matrix damped = best.normal;
      for (size_t i = 0; i < size; ++i) damped[i][i] += damping * damped[i][i] + 1e-12;
      Vector tried = solve_symmetric(std::move(damped), descent);
      double longest = options.longest_step;
      for (const double step : tried) longest = std::max(longest, std::abs(step));
      const double shrink = options.longest_step / longest / (1 << attempt);
      for (size_t i = 0; i < size; ++i) tried[i] = best.parameters[i] + tried[i] * shrink;
      Vector errors = residuals(tried);
      const bool better = dot(errors, errors) < before;
      damping = better ? damping / 5 : damping * 8;
      if (!better) continue;
      after = dot(errors, errors);
      best.parameters = std::move(tried);
      best.residuals = std::move(errors);
    }
    if (before - after <= options.tolerance * before) break;
  }
  return best;
}

double softened(double error, double scale) {
  return std::copysign(scale * std::sqrt(2 * (std::hypot(1.0, error / scale) - 1)), error);
}

}  // namespace scalecast

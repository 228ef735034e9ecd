#include "core/statistics.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace scalecast {

double mean(const std::vector<double>& values) {
  return values.empty() ? 0 : std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double quantile(std::vector<double> values, double share) {
  if (values.empty()) return 0;
  std::sort(values.begin(), values.end());
  const double place = share * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)], place - std::floor(place));
}

double median(const std::vector<double>& values) { return quantile(values, 0.5); }

double relative_spread(const std::vector<double>& values) {
  constexpr double quartiles_apart = 1.349;  // In standard deviations of a normal distribution.
  const double middle = median(values);
  return middle > 0 ? (quantile(values, 0.75) - quantile(values, 0.25)) / quartiles_apart / middle : 0;
}

double normal_cdf(double z) { return std::erfc(-z / std::numbers::sqrt2) / 2; }

double normal_quantile(double probability) {
  // Newton's method from 0 cannot overshoot, because each half of the curve bends one way.
  double z = 0;
  for (int i = 0; i < 100; ++i) {
    const double step = (normal_cdf(z) - probability) * std::sqrt(2 * std::numbers::pi) * std::exp(z * z / 2);
    z -= step;
    if (std::abs(step) < 1e-9) break;
  }
  return z;
}

}  // namespace scalecast

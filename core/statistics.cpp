#include "core/statistics.hpp"

#include <algorithm>
#include <boost/math/distributions/normal.hpp>
#include <cmath>
#include <limits>
#include <numeric>

namespace scalecast {
namespace {

namespace policies = boost::math::policies;

/// Boost would work in long double, which is several times slower, and throw on NaN.
using StandardNormal = boost::math::normal_distribution<
    double, policies::policy<policies::promote_double<false>, policies::domain_error<policies::ignore_error>>>;

}  // namespace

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

double normal_cdf(double z) { return boost::math::cdf(StandardNormal(), z); }

double normal_quantile(double probability) {
  // A random draw may be exactly 0 or 1, and must still give a finite number.
  constexpr double least = std::numeric_limits<double>::epsilon() / 2;
  return boost::math::quantile(StandardNormal(), std::clamp(probability, least, 1 - least));
}

}  // namespace scalecast

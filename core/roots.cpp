#include "core/roots.hpp"

#include <algorithm>
#include <boost/math/tools/toms748_solve.hpp>
#include <cmath>
#include <numeric>

namespace scalecast {

double find_root(const std::function<double(double)>& function, double low, double high, double relative_tolerance) {
  // The solver interpolates between values, and infinite ones would give NaN.
  const auto finite = [&](double x) { return std::clamp(function(x), -1e100, 1e100); };
  const double at_low = finite(low), at_high = finite(high);
  const bool crosses = (at_low < 0 && at_high > 0) || (at_low > 0 && at_high < 0);
  if (!crosses) return std::abs(at_low) <= std::abs(at_high) ? low : high;

  const double tolerance = std::max(relative_tolerance, 4 * std::numeric_limits<double>::epsilon());
  const auto close_enough = [&](double a, double b) { return b - a <= tolerance * std::min(std::abs(a), std::abs(b)); };
  boost::uintmax_t most_calls = 200;  // No relative tolerance can be met around a root at 0.
  const auto [below, above] =
      boost::math::tools::toms748_solve(finite, low, high, at_low, at_high, close_enough, most_calls);
  return std::midpoint(below, above);
}

}  // namespace scalecast

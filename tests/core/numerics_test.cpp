#include <cmath>
#include <numbers>

#include "core/least_squares.hpp"
#include "core/roots.hpp"
#include "core/statistics.hpp"
#include "tests/support/support.hpp"

namespace scalecast::testing {

TEST(Normal, MatchesPublishedTablesAndStaysFinite) {
  EXPECT_NEAR(normal_quantile(0.975), 1.959963985, 1e-9);
  EXPECT_NEAR(normal_quantile(0.001), -3.090232306, 1e-9);
  EXPECT_NEAR(normal_cdf(-1), 0.158655254, 1e-9);
  EXPECT_EQ(normal_cdf(1e18), 1);
  EXPECT_TRUE(std::isfinite(normal_quantile(0)) && std::isfinite(normal_quantile(1)));
}

TEST(FindRoot, FindsKnownRootsEvenBesideAnInfiniteEnd) {
  EXPECT_NEAR(find_root([](double x) { return 2 - x * x; }, 0, 9, 1e-12), std::numbers::sqrt2, 1e-11);
  EXPECT_NEAR(find_root([](double x) { return std::log(x) - 1; }, 0, 9, 1e-12), std::numbers::e, 1e-11);
  EXPECT_NEAR(find_root([](double x) { return x < 3e-7 ? -1 : 1; }, 0, 9, 1e-6), 3e-7, 3e-13);
}

TEST(FindRoot, GivesTheNearerEndWithoutAChangeOfSign) {
  EXPECT_EQ(find_root([](double x) { return x - 10; }, 1, 2, 1e-9), 2);
  EXPECT_EQ(find_root([](double x) { return x + 10; }, 1, 2, 1e-9), 1);
}

TEST(LeastSquares, FitsALineAsTheNormalEquationsDo) {
  // Through (0, 1), (1, 3) and (2, 4): the slope is cov(x, y) / var(x) = 3/2, and the intercept 8/3 - 3/2.
  const auto line = [](const Vector& p) { return Vector{p[0] - 1, p[0] + p[1] - 3, p[0] + 2 * p[1] - 4}; };
  const Fitted fitted = least_squares(line, {0, 0}, {.tolerance = 1e-12});
  EXPECT_NEAR(fitted.parameters[0], 7.0 / 6, 1e-6);
  EXPECT_NEAR(fitted.parameters[1], 1.5, 1e-6);
  EXPECT_NEAR(fitted.normal[0][1], 3, 1e-6);  // The sum of x.
  EXPECT_NEAR(fitted.normal[1][1], 5, 1e-6);  // The sum of its squares.
}

TEST(LeastSquares, FollowsRosenbrocksValleyToItsEnd) {
  const auto valley = [](const Vector& p) { return Vector{10 * (p[1] - p[0] * p[0]), 1 - p[0]}; };
  const Fitted fitted = least_squares(valley, {-1.2, 1}, {.iterations = 200, .probe = 1e-7});
  EXPECT_NEAR(fitted.parameters[0], 1, 1e-5);
  EXPECT_NEAR(fitted.parameters[1], 1, 1e-5);
}

}  // namespace scalecast::testing

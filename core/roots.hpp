#pragma once

#include <functional>

namespace scalecast {

/// Where `function` crosses zero between `low` and `high`, to within `relative_tolerance` of that place.
/// If it has the same sign at both ends, the end at which it is nearer to zero. Its values may be infinite.
double find_root(const std::function<double(double)>& function, double low, double high, double relative_tolerance);

}  // namespace scalecast

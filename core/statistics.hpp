#pragma once

#include <vector>

namespace scalecast {

/// The summaries are 0 for no values.
double mean(const std::vector<double>& values);
/// Interpolates between neighbours; `share` runs from 0 to 1.
double quantile(std::vector<double> values, double share);
double median(const std::vector<double>& values);
/// The standard deviation over the median, estimated from the quartiles so that outliers do not count.
double relative_spread(const std::vector<double>& values);

double normal_cdf(double z);
double normal_quantile(double probability);

}  // namespace scalecast

#pragma once

// The time of a library call on a GPU that is known only by its data sheet: a launch floor plus a smooth maximum of
// its compute and memory limits. bench/fit_kernels sets the coefficients in data/kernel_model.yaml.

#include <string>
#include <utility>
#include <vector>

#include "model/catalog/gpu.hpp"
#include "model/timing/primitives.hpp"

namespace scalecast {

class GpuModel {
 public:
  static const GpuModel& built_in();

  Seconds time(const Primitive& call, const Gpu& gpu) const;

  /// Every coefficient by its dotted name in the data file. All are positive.
  std::vector<std::pair<std::string, double*>> coefficients();

 private:
  /// Of products or convolutions, on ordinary or tensor cores.
  struct Arithmetic {
    double efficiency;  ///< The share of the peak that a large call reaches.
    double half_depth;  ///< The k at which it reaches half of that.
    double half_width;  ///< The same for m and for n.
    double half_tiles;  ///< The same for 128 x 128 tiles in each multiprocessor.
    double memory_efficiency;
    double floor_us;
  };

  double peak(const Primitive& call, const Gpu& gpu, bool tensor_cores) const;
  double filter_gain(const Primitive& call, bool tensor_cores) const;
  Seconds arithmetic_time(const Primitive& call, const Gpu& gpu) const;

  Arithmetic product_{}, tensor_product_{}, convolution_{}, tensor_convolution_{};
  double sharpness_ = 0, split_depth_ = 0, tile_ = 0, low_power_ = 0, balance_ = 0, tensor_balance_ = 0,
         half_rate_gain_ = 0;
  double winograd_gain_ = 0, winograd_depth_ = 0, large_filter_gain_ = 0, strided_gain_ = 0, tensor_filter_gain_ = 0;
  double stream_efficiency_ = 0, reduction_efficiency_ = 0, half_reduction_efficiency_ = 0, stream_floor_us_ = 0;
  double recurrence_floor_us_ = 0;
};

}  // namespace scalecast

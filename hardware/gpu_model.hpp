#pragma once

// The time of a library call on a GPU that is known only by its data sheet: a launch floor plus a smooth maximum of
// its compute and memory limits. bench/fit_kernels sets the coefficients in data/kernel_model.yaml.

#include <array>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "hardware/gpu.hpp"
#include "model/primitives.hpp"

namespace scalecast {

class GpuModel {
 public:
  static const GpuModel& built_in();

  Seconds time(const Primitive& call, const Gpu& gpu) const;
  /// The same inside a framework's step, which adds casts, copies and changes of layout around the call.
  Seconds time_in_step(Primitive call, const Gpu& gpu) const;

  /// Every coefficient by its dotted name in the data file. All are positive.
  std::vector<std::pair<std::string, double*>> coefficients();

 private:
  /// Of products or convolutions, on ordinary or tensor cores.
  struct Arithmetic {
    double efficiency;   ///< The share of the peak that a large call reaches.
    double half_depth;   ///< The k at which it reaches half of that.
    double half_width;   ///< The same for m and for n.
    double half_tiles;   ///< The same for 128 x 128 tiles in each multiprocessor.
    double split_depth;  ///< A deep product is split along k, which makes one more tile for each so many.
    double memory_efficiency;
    double floor_us;
    double balance_exponent, low_power_exponent;
  };
  /// Factors on the rate of one pass of a convolution.
  struct Filter {
    double pointwise, small, large, strided, tensor;
    double traffic;  ///< On the bytes that it must move at least.
  };
  /// Factors on the rates of one generation of GPUs.
  struct Architecture {
    double arithmetic = 1, convolution = 1, tensor = 1, memory = 1, latency = 1, pointwise = 1;
  };

  Architecture architecture(const Gpu& gpu) const;
  double bandwidth(const Gpu& gpu) const;
  double peak(const Primitive& call, const Gpu& gpu, const Arithmetic& kind) const;
  double filter_gain(const Primitive& call, bool tensor_cores) const;
  Seconds arithmetic_time(const Primitive& call, const Gpu& gpu) const;

  Arithmetic product_{}, tensor_product_{}, convolution_{}, tensor_convolution_{}, recurrence_{};
  std::array<Filter, 3> filters_{};  ///< By pass.
  std::map<std::string, Architecture> architectures_ = {{"Maxwell", {}}, {"Pascal", {}}, {"Volta", {}},
                                                        {"Turing", {}},  {"Ampere", {}}, {"Hopper", {}}};
  double sharpness_ = 0, narrow_tile_cost_ = 0, half_rate_gain_ = 0, recurrent_tensor_gain_ = 0;
  double winograd_width_ = 0, winograd_pixels_ = 0, tensor_filter_gain_ = 0, tensor_strided_gain_ = 0;
  double tf32_exponent_ = 0, step_balance_ = 0, step_tensor_gain_ = 0, reduction_traffic_ = 0, bandwidth_exponent_ = 0,
         single_traffic_ = 0, half_traffic_ = 0, layout_passes_ = 0, power_exponent_ = 0;
  double stream_efficiency_ = 0, reduction_efficiency_ = 0, cache_gain_ = 0, stream_floor_us_ = 0;
};

}  // namespace scalecast

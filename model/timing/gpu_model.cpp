#include "model/timing/gpu_model.hpp"

#include <algorithm>
#include <cmath>

#include "core/yaml.hpp"

namespace scalecast {

namespace embedded {
std::string_view kernel_model();
}

namespace {

using Kind = Primitive::Kind;

constexpr double unthrottled_watts = 250;  // Cards with less cannot hold their boost clock.
constexpr double usual_balance = 20;       // FLOPs for each byte of memory bandwidth, on ordinary cores.
constexpr double usual_tensor_balance = 150;

bool uses_tensor_cores(Precision precision, const Gpu& gpu) {
  // Before tensor cores, half precision was at most twice as fast; with them it is never exactly that.
  const bool has_them = gpu.tf32 > 0 || gpu.fp16 > 2.5 * gpu.fp32;
  return has_them && precision != Precision::fp32 && (precision != Precision::tf32 || gpu.tf32 > 0);
}

}  // namespace

const GpuModel& GpuModel::built_in() {
  static const GpuModel model = [] {
    const Node data = parse_yaml(std::string(embedded::kernel_model()), "data/kernel_model.yaml");
    GpuModel read;
    for (const auto& [name, value] : read.coefficients()) *value = data.at(name).as_number();
    return read;
  }();
  return model;
}

std::vector<std::pair<std::string, double*>> GpuModel::coefficients() {
  std::vector<std::pair<std::string, double*>> all = {{"shape.sharpness", &sharpness_},
                                                      {"shape.split_depth", &split_depth_},
                                                      {"shape.tile", &tile_},
                                                      {"device.low_power_exponent", &low_power_},
                                                      {"device.balance_exponent", &balance_},
                                                      {"device.tensor_balance_exponent", &tensor_balance_},
                                                      {"device.half_rate_gain", &half_rate_gain_},
                                                      {"filter.winograd_gain", &winograd_gain_},
                                                      {"filter.winograd_width", &winograd_depth_},
                                                      {"filter.large_gain", &large_filter_gain_},
                                                      {"filter.strided_gain", &strided_gain_},
                                                      {"filter.tensor_gain", &tensor_filter_gain_},
                                                      {"memory.stream_efficiency", &stream_efficiency_},
                                                      {"memory.reduction_efficiency", &reduction_efficiency_},
                                                      {"memory.half_reduction_efficiency", &half_reduction_efficiency_},
                                                      {"memory.floor_us", &stream_floor_us_},
                                                      {"recurrence.floor_us", &recurrence_floor_us_}};
  for (const auto& [name, part] : {std::pair{"product.", &product_},
                                   {"tensor_product.", &tensor_product_},
                                   {"convolution.", &convolution_},
                                   {"tensor_convolution.", &tensor_convolution_}}) {
    const std::string prefix = name;
    all.insert(all.end(), {{prefix + "efficiency", &part->efficiency},
                           {prefix + "half_depth", &part->half_depth},
                           {prefix + "half_width", &part->half_width},
                           {prefix + "half_tiles", &part->half_tiles},
                           {prefix + "memory_efficiency", &part->memory_efficiency},
                           {prefix + "floor_us", &part->floor_us}});
  }
  return all;
}

double GpuModel::peak(const Primitive& call, const Gpu& gpu, bool tensor_cores) const {
  const bool half = element_bytes(call.precision) == 2;
  double rate = tensor_cores ? (half ? gpu.fp16 : gpu.tf32) : gpu.fp32;
  // The more arithmetic a chip has for each byte of bandwidth, the less of it can be fed.
  const double balance = tensor_cores ? std::max(gpu.fp16, gpu.tf32) / usual_tensor_balance : gpu.fp32 / usual_balance;
  rate /= std::pow(std::max(1.0, balance / gpu.memory_bandwidth.value), tensor_cores ? tensor_balance_ : balance_);
  if (half && !tensor_cores && gpu.fp16 > gpu.fp32) rate *= half_rate_gain_;
  return gpu.watts > 0 ? rate * std::pow(std::min(1.0, gpu.watts / unthrottled_watts), low_power_) : rate;
}

double GpuModel::filter_gain(const Primitive& call, bool tensor_cores) const {
  if (call.kind != Kind::convolution) return 1;
  if (call.strided) return strided_gain_;
  if (call.taps == 1) return 1;
  if (tensor_cores) return tensor_filter_gain_;
  // Winograd and FFT algorithms do fewer multiplications than a direct convolution, given enough channels.
  const double channels = std::min({call.m, call.n, call.k / call.taps});
  return 1 + (call.taps <= 9 ? winograd_gain_ : large_filter_gain_) * channels / (channels + winograd_depth_);
}

Seconds GpuModel::arithmetic_time(const Primitive& call, const Gpu& gpu) const {
  const bool tensor_cores = uses_tensor_cores(call.precision, gpu);
  const Arithmetic& kind = call.kind == Kind::convolution ? (tensor_cores ? tensor_convolution_ : convolution_)
                                                          : (tensor_cores ? tensor_product_ : product_);
  const auto padded = [&](double size) { return std::hypot(size, tile_) + kind.half_width; };
  const double m = padded(call.m);
  const double n = padded(call.n);
  // A deep product is split along k, which gives idle multiprocessors work.
  const double tiles = call.batch * m * n / (128 * 128) * (1 + call.k / split_depth_) / gpu.multiprocessors;
  const double work = 2 * call.batch * m * n * (call.k + kind.half_depth) * (1 + kind.half_tiles / tiles);
  const double compute = work / (peak(call, gpu, tensor_cores) * kind.efficiency * filter_gain(call, tensor_cores));
  const double memory = call.bytes / (gpu.memory_bandwidth.value * std::min(1.0, kind.memory_efficiency));
  const double longer = std::max(compute, memory);
  const double both = longer * std::pow(1 + std::pow(std::min(compute, memory) / longer, sharpness_), 1 / sharpness_);
  return Seconds(both) + microseconds(call.kind == Kind::recurrence ? recurrence_floor_us_ : kind.floor_us);
}

Seconds GpuModel::time(const Primitive& call, const Gpu& gpu) const {
  if (call.flops() > 0) return arithmetic_time(call, gpu) * call.repeats;
  const double efficiency = call.kind == Kind::stream            ? stream_efficiency_
                            : element_bytes(call.precision) == 2 ? half_reduction_efficiency_
                                                                 : reduction_efficiency_;
  return (Bytes(call.bytes) / (gpu.memory_bandwidth * efficiency) + microseconds(stream_floor_us_)) * call.repeats;
}

}  // namespace scalecast

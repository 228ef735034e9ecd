#include "exec/rpc/narrow_floats.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace scalecast {
namespace {

using Bits = std::uint32_t;

constexpr Bits sign_bit = 0x80000000;
constexpr Bits infinity = 0x7f800000;
constexpr int spare_bits = 13;                  // Of fp32's fraction over fp16's.
constexpr Bits bias_change = (127 - 15) << 23;  // Between their exponents.

/// Shifts right and rounds.
Bits drop_bits(Bits bits, int count) { return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1)) >> count; }

// The conversions select instead of branching, so that the compiler vectorises the loops.
std::uint16_t to_fp16(float value) {
  const Bits bits = std::bit_cast<Bits>(value), size = bits & ~sign_bit;
  // The last place of a number near 0.5 is 2^-24, as is that of a subnormal fp16, so the addition rounds.
  const Bits subnormal = std::bit_cast<Bits>(std::abs(value) + 0.5F) - std::bit_cast<Bits>(0.5F);
  const Bits normal = std::min(drop_bits(size - bias_change, spare_bits), 0x7c00U);
  const Bits result = size > infinity ? 0x7e00 : size < std::bit_cast<Bits>(0x1p-14F) ? subnormal : normal;
  return result | ((bits & sign_bit) >> 16);
}

float from_fp16(std::uint16_t half) {
  const Bits size = half & 0x7fff;
  const Bits subnormal = std::bit_cast<Bits>(static_cast<float>(static_cast<int>(size)) * 0x1p-24F);
  const Bits normal = (size << spare_bits) + (size >= 0x7c00 ? 2 * bias_change : bias_change);
  return std::bit_cast<float>((size < 0x400 ? subnormal : normal) | (Bits{half} << 16 & sign_bit));
}

std::uint16_t to_bf16(float value) {
  const Bits bits = std::bit_cast<Bits>(value);
  return (bits & ~sign_bit) > infinity ? 0x7fc0 : drop_bits(bits, 16);
}

}  // namespace

void narrow(std::span<const float> values, Precision precision, std::uint16_t* out) {
  if (precision == Precision::fp16) {
    for (size_t i = 0; i < values.size(); ++i) out[i] = to_fp16(values[i]);
  } else {
    for (size_t i = 0; i < values.size(); ++i) out[i] = to_bf16(values[i]);
  }
}

void widen(const std::uint16_t* narrowed, Precision precision, std::span<float> out) {
  if (precision == Precision::fp16) {
    for (size_t i = 0; i < out.size(); ++i) out[i] = from_fp16(narrowed[i]);
  } else {
    for (size_t i = 0; i < out.size(); ++i) out[i] = std::bit_cast<float>(Bits{narrowed[i]} << 16);
  }
}

void round_as_sent(std::span<float> values, Precision precision) {
  if (element_bytes(precision) == 4) return;
  std::uint16_t block[4096];
  for (size_t at = 0; at < values.size(); at += std::size(block)) {
    const std::span<float> part = values.subspan(at, std::min(std::size(block), values.size() - at));
    narrow(part, precision, block);
    widen(block, precision, part);
  }
}

}  // namespace scalecast

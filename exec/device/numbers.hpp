#pragma once

// Number formats and hashes that compile for the host and for a GPU alike.

#include <cmath>
#include <cstdint>
#include <cstring>

#include "model/operation.hpp"

#ifdef __CUDACC__
#define SCALECAST_ANYWHERE __host__ __device__ __forceinline__
#else
#define SCALECAST_ANYWHERE inline
#endif

namespace scalecast {

enum class Half : std::uint16_t {};
enum class BrainFloat : std::uint16_t {};

template <class To, class From>
SCALECAST_ANYWHERE To same_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

SCALECAST_ANYWHERE float widened(float value) { return value; }
SCALECAST_ANYWHERE float widened(BrainFloat value) { return same_bits<float>(static_cast<std::uint32_t>(value) << 16); }
SCALECAST_ANYWHERE float widened(Half value) {
  const auto bits = static_cast<std::uint16_t>(value);
#ifdef __CUDA_ARCH__
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(bits));
  return result;
#else
  const int exponent = bits >> 10 & 31;
  const float fraction = bits & 1023;
  if (exponent == 31) return same_bits<float>((bits & 0x8000U) << 16 | 0x7f800000U | (bits & 1023U) << 13);
  const float size = exponent == 0 ? ldexpf(fraction, -24) : ldexpf(1024 + fraction, exponent - 25);
  return bits >> 15 != 0 ? -size : size;
#endif
}

/// Each rounds to the nearest value, ties to even.
SCALECAST_ANYWHERE void narrow(float value, float& to) { to = value; }
SCALECAST_ANYWHERE void narrow(float value, BrainFloat& to) {
  const auto bits = same_bits<std::uint32_t>(value);
  const bool is_nan = (bits & 0x7fffffffU) > 0x7f800000U;
  to = static_cast<BrainFloat>(is_nan ? 0x7fc0U : (bits + 0x7fffU + (bits >> 16 & 1U)) >> 16);
}
SCALECAST_ANYWHERE void narrow(float value, Half& to) {
  std::uint16_t bits = 0;
#ifdef __CUDA_ARCH__
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
  const float size = fabsf(value);
  if (size < 65520) {
    const int exponent = size < 0x1p-14F ? -14 : ilogbf(size);
    bits = (exponent + 14) * 1024 + static_cast<int>(rintf(ldexpf(size, 10 - exponent)));
  } else {
    bits = size >= 65520 ? 0x7c00 : 0x7e00;
  }
  bits |= same_bits<std::uint32_t>(value) >> 16 & 0x8000U;
#endif
  to = static_cast<Half>(bits);
}

template <class T>
SCALECAST_ANYWHERE float get(const void* array, Count index) {
  return widened(static_cast<const T*>(array)[index]);
}
template <class T>
SCALECAST_ANYWHERE void put(void* array, Count index, float value) {
  narrow(value, static_cast<T*>(array)[index]);
}

/// A stream of random numbers, named by a parent stream and a place in it (the SplitMix64 finaliser).
SCALECAST_ANYWHERE std::uint64_t substream(std::uint64_t parent, std::uint64_t place) {
  std::uint64_t bits = parent + (place + 1) * 0x9e3779b97f4a7c15ULL;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ULL;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebULL;
  return bits ^ bits >> 31;
}

/// In [0, 1). It needs only 32-bit arithmetic, so loops over `place` vectorise (the MurmurHash3 finaliser).
SCALECAST_ANYWHERE float uniform(std::uint64_t stream, Count place) {
  std::uint32_t bits = static_cast<std::uint32_t>(place) * 0x9e3779b1U + static_cast<std::uint32_t>(stream);
  bits = (bits ^ bits >> 16) * 0x85ebca6bU;
  bits = (bits ^ bits >> 13 ^ static_cast<std::uint32_t>(stream >> 32)) * 0xc2b2ae35U;
  return static_cast<float>(static_cast<std::int32_t>((bits ^ bits >> 16) >> 8)) * 0x1p-24F;
}

}  // namespace scalecast

#pragma once

// A stand-in for every call that needs a GPU, so that the CUDA module's own code runs on the host. Descriptors go to
// the real cuDNN. It checks arguments, sizes and leaks; it says nothing of launches, races between streams, or speed.

#include <cstddef>

#include "exec/device/numbers.hpp"
#include "model/kernel.hpp"

namespace scalecast::pretend {

/// Whether the range lies within one allocation on the current GPU.
bool on_gpu(const void* start, size_t bytes);

/// A tensor whose type is known only at run time.
struct Array {
  const void* data;
  Precision type;

  bool holds(Count count) const { return on_gpu(data, count * element_bytes(type)); }
  float operator[](Count i) const {
    return type == Precision::fp16   ? get<Half>(data, i)
           : type == Precision::bf16 ? get<BrainFloat>(data, i)
                                     : get<float>(data, i);
  }
  /// NVIDIA's blend of a result with what was there, which is not read when `beta` is zero.
  void blend(Count i, double value, const void* alpha, const void* beta) const {
    const float keep = *static_cast<const float*>(beta);
    const float result =
        *static_cast<const float*>(alpha) * static_cast<float>(value) + (keep == 0 ? 0 : keep * (*this)[i]);
    void* to = const_cast<void*>(data);
    type == Precision::fp16   ? put<Half>(to, i, result)
    : type == Precision::bf16 ? put<BrainFloat>(to, i, result)
                              : put<float>(to, i, result);
  }
};

/// What tensor cores keep of an fp32 factor.
inline float as_tf32(float value) { return same_bits<float>((same_bits<std::uint32_t>(value) + 0x1000U) & ~0x1fffU); }

template <class Handle>
Handle new_handle() {
  return static_cast<Handle>(::operator new(8));
}

}  // namespace scalecast::pretend

#pragma once

// fp16 and bf16 as they travel. Narrowing rounds to the nearest value, ties to even.

#include <cstdint>
#include <span>

#include "model/kernel.hpp"

namespace scalecast {

void narrow(std::span<const float> values, Precision precision, std::uint16_t* out);
void widen(const std::uint16_t* narrowed, Precision precision, std::span<float> out);

/// Leaves the values that a receiver would see.
void round_as_sent(std::span<float> values, Precision precision);

}  // namespace scalecast

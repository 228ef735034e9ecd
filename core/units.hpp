#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

namespace scalecast {

/// A number that remembers what it measures.
template <class Tag>
struct Quantity {
  double value = 0;

  constexpr Quantity() = default;
  constexpr explicit Quantity(double amount) : value(amount) {}

  friend constexpr Quantity operator+(Quantity a, Quantity b) { return Quantity(a.value + b.value); }
  friend constexpr Quantity operator-(Quantity a, Quantity b) { return Quantity(a.value - b.value); }
  friend constexpr Quantity operator*(Quantity a, double factor) { return Quantity(a.value * factor); }
  friend constexpr Quantity operator*(double factor, Quantity a) { return Quantity(a.value * factor); }
  friend constexpr Quantity operator/(Quantity a, double divisor) { return Quantity(a.value / divisor); }
  friend constexpr double operator/(Quantity a, Quantity b) { return a.value / b.value; }
  constexpr Quantity& operator+=(Quantity other) { return *this = *this + other; }
  constexpr Quantity& operator-=(Quantity other) { return *this = *this - other; }
  constexpr Quantity& operator*=(double factor) { return *this = *this * factor; }
  // NOLINTNEXTLINE(modernize-use-nullptr): it takes the 0 in the generated comparison for a pointer.
  friend constexpr auto operator<=>(Quantity, Quantity) = default;
};

using Bytes = Quantity<struct BytesTag>;
using Seconds = Quantity<struct SecondsTag>;
using Bandwidth = Quantity<struct BandwidthTag>;  ///< Bytes a second.

constexpr Seconds operator/(Bytes size, Bandwidth rate) { return Seconds(size.value / rate.value); }
constexpr Bandwidth operator/(Bytes size, Seconds time) { return Bandwidth(size.value / time.value); }
constexpr Bytes operator*(Bandwidth rate, Seconds time) { return Bytes(rate.value * time.value); }

constexpr Bytes kib(double count) { return Bytes(count * 1024); }
constexpr Bytes mib(double count) { return kib(count * 1024); }
constexpr Bytes gib(double count) { return mib(count * 1024); }
constexpr Bandwidth gbps(double count) { return Bandwidth(count * 1e9 / 8); }
constexpr Seconds microseconds(double count) { return Seconds(count * 1e-6); }

/// The parsers throw an InputError without a place. None accepts NaN or infinity.
double parse_number(std::string_view text);
/// A whole number, perhaps with k, M, G, B (billion) or T, or with thousands separators: "25.6M", "1,000".
std::int64_t parse_count(std::string_view text);
/// "25MiB", "4 kB". A bare number counts bytes.
Bytes parse_bytes(std::string_view text);
/// "50us", "1.5 h", "1h30m". Only zero may come without a unit.
Seconds parse_seconds(std::string_view text);
/// "10Gbps", "10 Gbit/s", "1.25 GB/s". The unit is required and must tell bits from bytes.
Bandwidth parse_bandwidth(std::string_view text);

/// Three significant digits in the unit that a person would choose.
std::string show(Bytes size);
std::string show(Seconds time);
std::string show(Bandwidth rate);
std::string show_number(double value);
std::string show_count(double count);  ///< "25.6M"
std::string show_usd(double amount);

}  // namespace scalecast

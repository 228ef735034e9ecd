#include "core/units.hpp"

#include <fmt/core.h>

#include <charconv>
#include <cmath>
#include <initializer_list>
#include <optional>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace scalecast {
namespace {

struct Amount {
  double number;
  std::string unit;
};

bool is_digit(char c) { return c >= '0' && c <= '9'; }

/// Drops "_" between digits, and "," before exactly three. A comma after a leading zero is a decimal mark, and stays.
std::string without_separators(std::string_view text) {
  std::string plain;
  const auto digit_at = [&](size_t i) { return i < text.size() && is_digit(text[i]); };
  for (size_t i = 0; i < text.size(); ++i) {
    const bool between_digits = i > 0 && digit_at(i - 1) && digit_at(i + 1);
    const bool thousands = text[i] == ',' && text[0] != '0' && digit_at(i + 2) && digit_at(i + 3) && !digit_at(i + 4);
    if (!(between_digits && (text[i] == '_' || thousands))) plain += text[i];
  }
  return plain;
}

Amount split_amount(std::string_view text, std::string_view example) {
  std::string plain = without_separators(trim(text));
  if (plain.starts_with('+')) plain.erase(0, 1);
  double number = 0;
  const auto [rest, error] = std::from_chars(plain.data(), plain.data() + plain.size(), number);
  if (error != std::errc() || !std::isfinite(number) || std::abs(number) > 1e30) {
    throw InputError(fmt::format("{} is not a number; write it like {}", quote(text), example));
  }
  if (*rest == ',') throw InputError(fmt::format("{} has a comma; write decimals with a point", quote(text)));
  return {number, std::string(trim(rest))};
}

struct Unit {
  std::string_view spellings;
  double size;
};

std::optional<double> unit_size(std::string_view name, std::initializer_list<Unit> units) {
  for (const Unit& unit : units) {
    for (const std::string& spelling : split(unit.spellings, '|')) {
      if (spelling == name) return unit.size;
    }
  }
  return std::nullopt;
}

std::optional<double> prefix_size(std::string_view prefix) {
  return unit_size(prefix, {{"", 1},
                            {"k|kilo", 1e3},
                            {"m|mega", 1e6},
                            {"g|giga", 1e9},
                            {"t|tera", 1e12},
                            {"ki", 0x1p10},
                            {"mi", 0x1p20},
                            {"gi", 0x1p30},
                            {"ti", 0x1p40}});
}

/// Removes the first of `suffixes` that ends `text`.
bool strip_suffix(std::string& text, std::initializer_list<std::string_view> suffixes) {
  for (const std::string_view suffix : suffixes) {
    if (text.ends_with(suffix)) {
      text.resize(text.size() - suffix.size());
      return true;
    }
  }
  return false;
}

std::string scaled(double value, std::initializer_list<Unit> descending, std::string_view gap) {
  const Unit* chosen = descending.begin();
  while (chosen + 1 != descending.end() && std::abs(value) < chosen->size * 0.9995) ++chosen;
  return fmt::format("{}{}{}", show_number(value / chosen->size), gap, chosen->spellings);
}

}  // namespace

double parse_number(std::string_view text) {
  const Amount amount = split_amount(text, "3.5");
  if (!amount.unit.empty()) throw InputError(fmt::format("{} is not a plain number", quote(text)));
  return amount.number;
}

std::int64_t parse_count(std::string_view text) {
  const Amount amount = split_amount(text, "64 or 25.6M");
  const auto size = unit_size(lower(amount.unit),
                              {{"", 1}, {"k|thousand", 1e3}, {"m|million", 1e6}, {"g|b|billion", 1e9}, {"t", 1e12}});
  const double count = amount.number * size.value_or(0);
  if (!size || std::abs(count - std::round(count)) > 1e-15 * std::abs(count)) {
    throw InputError(fmt::format("{} is not a whole number", quote(text)));
  }
  if (std::abs(count) > 1e18) throw InputError(fmt::format("{} is above the limit of 10^18", quote(text)));
  return std::llround(count);
}

Bytes parse_bytes(std::string_view text) {
  const Amount amount = split_amount(text, "25MiB");
  std::string unit = lower(amount.unit);
  strip_suffix(unit, {"bytes", "byte", "b"});
  const auto size = prefix_size(unit);
  if (!size) throw InputError(fmt::format("{} is not a size; write it like 25MiB or 4kB", quote(text)));
  return Bytes(amount.number * *size);
}

Seconds parse_seconds(std::string_view text) {
  const Amount amount = split_amount(text, "50us, 10ms or 72h");
  if (amount.unit.empty() && amount.number == 0) return {};
  const size_t next = amount.unit.find_first_of("0123456789");
  const auto size =
      unit_size(lower(trim(amount.unit.substr(0, next))), {{"ns", 1e-9},
                                                           {"us|\u00b5s|\u03bcs|usec|microsecond|microseconds", 1e-6},
                                                           {"ms|msec|millisecond|milliseconds", 1e-3},
                                                           {"s|sec|secs|second|seconds", 1},
                                                           {"m|min|mins|minute|minutes", 60},
                                                           {"h|hr|hrs|hour|hours", 3600},
                                                           {"d|day|days", 86400},
                                                           {"w|week|weeks", 7 * 86400}});
  if (!size || text.size() > 80) {
    throw InputError(fmt::format("{} needs a unit of time: us, ms, s, min, h or d", quote(text)));
  }
  return Seconds(amount.number * *size) +
         (next == std::string::npos ? Seconds() : parse_seconds(amount.unit.substr(next)));
}

Bandwidth parse_bandwidth(std::string_view text) {
  const Amount amount = split_amount(text, "10Gbps or 1.25GB/s");
  if (amount.unit.empty()) {
    throw InputError(fmt::format("{} needs a unit, such as Gbps or GB/s: bits and bytes differ by eight", quote(text)));
  }
  std::string written = amount.unit;
  std::erase(written, ' ');
  std::string unit = lower(written);
  const bool per_with_slash = strip_suffix(unit, {"/second", "/sec", "/s"});
  const bool per_second = per_with_slash || strip_suffix(unit, {"ps", "e"});  // "e" as in 10GbE
  written.resize(unit.size());
  std::optional<double> bytes_each;
  if (strip_suffix(unit, {"bits", "bit"})) {
    bytes_each = 0.125;
  } else if (per_second && strip_suffix(unit, {"bytes", "byte"})) {
    bytes_each = 1;
  } else if (per_second && strip_suffix(unit, {"b"})) {
    // "gbps" and "GBPS" are bits by custom, but "gb/s" and "GBps" are each written for both.
    const bool capital = written.back() == 'B';
    const bool one_case = amount.unit == lower(amount.unit) || amount.unit == upper(amount.unit);
    const bool unclear = per_with_slash ? !capital && one_case && !unit.empty() : capital && !one_case;
    if (unclear) throw InputError(fmt::format("{} could be bits or bytes; write Gbps or GB/s", quote(text)));
    bytes_each = capital && per_with_slash ? 1 : 0.125;
  }
  const auto size = prefix_size(unit);
  if (!bytes_each || !size) {
    throw InputError(
        fmt::format("{} is not a bandwidth; write it like 10Gbps (bits) or 1.25GB/s (bytes)", quote(text)));
  }
  return Bandwidth(amount.number * *size * *bytes_each);
}

std::string show_number(double value) {
  if (!std::isfinite(value) || std::abs(value) < 999.5) return fmt::format("{:.3g}", value);
  std::string digits = fmt::format("{:.0f}", value);
  for (int at = static_cast<int>(digits.size()) - 3; at > (value < 0 ? 1 : 0); at -= 3) digits.insert(at, ",");
  return digits;
}

std::string show(Bytes size) {
  return scaled(size.value, {{"TB", 1e12}, {"GB", 1e9}, {"MB", 1e6}, {"kB", 1e3}, {"B", 1}}, " ");
}

std::string show(Seconds time) {
  if (time.value == 0) return "0 s";
  if (time.value >= 4 * 86400) return show_number(time.value / 86400) + " days";
  if (time.value >= 1 && time.value < 120) return show_number(time.value) + " s";
  return scaled(time.value, {{"h", 3600}, {"min", 60}, {"s", 1}, {"ms", 1e-3}, {"us", 1e-6}}, " ");
}

std::string show(Bandwidth rate) { return scaled(rate.value * 8, {{"Gbps", 1e9}, {"Mbps", 1e6}, {"kbps", 1e3}}, " "); }

std::string show_count(double count) {
  return scaled(count, {{"T", 1e12}, {"B", 1e9}, {"M", 1e6}, {"k", 1e3}, {"", 1}}, "");
}

std::string show_usd(double amount) {
  if (amount > 0 && amount < 0.1) return fmt::format("${:.2g}", amount);
  return amount < 100 ? fmt::format("${:.2f}", amount) : "$" + show_number(amount);
}

}  // namespace scalecast

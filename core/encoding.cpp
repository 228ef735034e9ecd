#include "core/encoding.hpp"

#include <unicode/ucsdet.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <cstdint>
#include <span>

#include "core/errors.hpp"

// Stands in for ICU's 30 MB of tables for other encodings and languages. Unicode and Latin-1 need none of them.
extern "C" const std::uint64_t U_ICUDATA_ENTRY_POINT[8] = {};

namespace scalecast {
namespace {

/// The form of Unicode that ICU finds, or else Latin-1. Its guesses among other encodings rest on letter frequencies,
/// and are passed over because they can outrank valid UTF-8.
const char* encoding_of(std::string_view bytes) {
  constexpr size_t sample = 1 << 18;
  constexpr int no_evidence = 10;  // The confidence that it has in UTF-16 for any text.
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUCharsetDetectorPointer detector(ucsdet_open(&status));
  ucsdet_setText(detector.getAlias(), bytes.data(), static_cast<int>(std::min(bytes.size(), sample)), &status);
  int count = 0;
  const UCharsetMatch** matches = ucsdet_detectAll(detector.getAlias(), &count, &status);
  for (const UCharsetMatch* match : std::span(matches, count)) {
    const char* name = ucsdet_getName(match, &status);
    if (std::string_view(name).starts_with("UTF-") && ucsdet_getConfidence(match, &status) > no_evidence) return name;
  }
  return "ISO-8859-1";
}

std::string convert(std::string_view bytes, const char* encoding) {
  const icu::UnicodeString decoded(bytes.data(), static_cast<int>(bytes.size()), encoding);
  if (decoded.isBogus()) throw RunError("not enough memory to decode the text");
  std::string text;
  decoded.toUTF8String(text);
  return text;
}

}  // namespace

std::string to_utf8(std::string_view bytes) { return convert(bytes, encoding_of(bytes)); }

std::string valid_utf8(std::string_view bytes) { return convert(bytes, "UTF-8"); }

}  // namespace scalecast

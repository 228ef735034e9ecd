#include "core/text.hpp"

#include <algorithm>
#include <cctype>
#include <numeric>

namespace scalecast {
namespace {

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t above = row[j];
      row[j] = std::min({above + 1, row[j - 1] + 1, diagonal + (letter != b[j - 1] ? 1 : 0)});
      diagonal = above;
    }
  }
  return row.back();
}

void append_utf8(std::string& out, char32_t code) {
  const int tail = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr unsigned lead[] = {0, 0xC0, 0xE0, 0xF0};
  out += static_cast<char>(lead[tail] | code >> 6 * tail);
  for (int i = tail - 1; i >= 0; --i) out += static_cast<char>(0x80 | (code >> 6 * i & 0x3F));
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](size_t i) -> char32_t {
    return static_cast<unsigned char>(bytes[i + !big_endian]) << 8 | static_cast<unsigned char>(bytes[i + big_endian]);
  };
  std::string out;
  for (size_t i = 0; i + 1 < bytes.size(); i += 2) {
    char32_t code = unit(i);
    if (code >> 10 == 0x36 && i + 3 < bytes.size() && unit(i + 2) >> 10 == 0x37) {
      i += 2;
      code = 0x10000 + ((code & 0x3FF) << 10 | (unit(i) & 0x3FF));
    }
    append_utf8(out, code >> 11 == 0x1B ? 0xFFFD : code);
  }
  return out;
}

/// The length of the well-formed UTF-8 sequence that starts `text`, or 0.
size_t sequence_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return 1;
  const size_t length = lead < 0xC2 ? 0 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : lead < 0xF5 ? 4 : 0;
  if (length == 0 || length > text.size()) return 0;
  char32_t code = lead & 0xFF >> (length + 1);
  for (size_t i = 1; i < length; ++i) {
    if ((text[i] & 0xC0) != 0x80) return 0;
    code = code << 6 | (text[i] & 0x3F);
  }
  constexpr char32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  return code >= least[length] && code <= 0x10FFFF && code >> 11 != 0x1B ? length : 0;
}

template <class Change>
std::string mapped(std::string_view text, Change change) {
  std::string result(text);
  for (char& c : result) c = static_cast<char>(change(static_cast<unsigned char>(c)));
  return result;
}

}  // namespace

std::string_view trim(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1);
}

std::string lower(std::string_view text) {
  return mapped(text, [](int c) { return std::tolower(c); });
}

std::string upper(std::string_view text) {
  return mapped(text, [](int c) { return std::toupper(c); });
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (size_t start = 0;;) {
    const size_t end = text.find(separator, start);
    parts.emplace_back(text.substr(start, end - start));
    if (end == std::string_view::npos) return parts;
    start = end + 1;
  }
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string result;
  for (size_t i = 0; i < parts.size(); ++i) result.append(i > 0 ? separator : "").append(parts[i]);
  return result;
}

std::string canonical_name(std::string_view name) {
  std::string result = lower(name);
  std::erase_if(result, [](unsigned char c) { return c < 0x80 && std::isalnum(c) == 0; });
  return result;
}

std::string printable(std::string_view text) {
  return mapped(text, [](int c) { return c < 0x20 || c == 0x7F ? '?' : c; });
}

std::string quote(std::string_view text) {
  constexpr size_t longest = 80;
  size_t end = std::min(text.size(), longest);
  while (end > 0 && end < text.size() && (text[end] & 0xC0) == 0x80) --end;
  return "\"" + printable(text.substr(0, end)) + (end < text.size() ? "...\"" : "\"");
}

std::string shell_word(std::string_view text) {
  const auto harmless = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-+=./:,@").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!text.empty() && std::all_of(text.begin(), text.end(), harmless)) return std::string(text);
  return "'" + join(split(text, '\''), "'\\''") + "'";
}

std::string counted(long long count, std::string_view noun) {
  return std::to_string(count) + " " + std::string(noun) + (count == 1 ? "" : "s");
}

std::string suggestion(std::string_view name, const std::vector<std::string>& valid) {
  const std::string wanted = canonical_name(name.substr(0, 80));
  const std::string* nearest = nullptr;
  size_t least = 1 + std::max<size_t>(2, wanted.size() / 3);
  for (const std::string& candidate : valid) {
    const std::string known = canonical_name(candidate);
    size_t distance = edit_distance(wanted, known);
    if (wanted.size() >= 3 && known.find(wanted) != std::string::npos) distance = std::min<size_t>(distance, 2);
    if (distance < least) {
      least = distance;
      nearest = &candidate;
    }
  }
  if (nearest != nullptr) return "; did you mean " + quote(*nearest) + "?";
  return valid.empty() || valid.size() > 30 ? "" : "; expected one of: " + join(valid, ", ");
}

std::string decode_text(std::string_view bytes) {
  std::string converted;
  const bool big_endian = bytes.starts_with("\xFE\xFF") || (bytes.size() > 1 && bytes[0] == 0 && bytes[1] != 0);
  if (big_endian || bytes.starts_with("\xFF\xFE") || (bytes.size() > 1 && bytes[0] != 0 && bytes[1] == 0)) {
    converted = from_utf16(bytes, big_endian);
    bytes = converted;
  }
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  std::string out;
  out.reserve(bytes.size());
  while (!bytes.empty()) {
    size_t length = sequence_length(bytes);
    if (length == 0) {
      append_utf8(out, static_cast<unsigned char>(bytes[0]));
    } else if (bytes[0] == '\r') {
      out += '\n';
      length = bytes.starts_with("\r\n") ? 2 : 1;
    } else if (bytes.starts_with("\xC2\xA0")) {
      out += ' ';  // Text pasted from a web page holds no-break spaces.
    } else {
      out.append(bytes.substr(0, length));
    }
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  return out;
}

}  // namespace scalecast

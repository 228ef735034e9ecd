#pragma once

// Bytes into valid UTF-8, by ICU. Bytes that are invalid in their encoding become U+FFFD.

#include <string>
#include <string_view>

namespace scalecast {

/// For a whole file in UTF-8, UTF-16 or Latin-1. A byte-order mark stays, as U+FEFF.
std::string to_utf8(std::string_view bytes);

/// For a string that should be UTF-8 already, such as a name in a binary file.
std::string valid_utf8(std::string_view bytes);

}  // namespace scalecast

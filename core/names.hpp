#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace scalecast {

/// An enum that users spell out declares `names_of(Enum)` beside it: the names in the order of its values.
using Names = std::vector<std::string>;

template <class Enum>
std::string name_of(Enum value) {
  return names_of(value).at(static_cast<size_t>(value));
}

/// The place of `text` in `names`, ignoring case and punctuation. Throws an InputError that suggests a name.
inline size_t index_of_name(std::string_view text, const Names& names, std::string_view what) {
  const std::string wanted = canonical_name(text);
  for (size_t i = 0; i < names.size(); ++i) {
    if (canonical_name(names[i]) == wanted) return i;
  }
  throw InputError("unknown " + std::string(what) + " " + quote(text) + suggestion(text, names));
}

template <class Enum>
Enum parse_name(std::string_view text, std::string_view what) {
  return static_cast<Enum>(index_of_name(text, names_of(Enum{}), what));
}

}  // namespace scalecast

#pragma once

// Values as bytes, for the way between two processes of the same program. The format is not for files or other hosts.
//
// Numbers, quantities, strings, vectors, maps, optionals, pairs, tuples and plain structs need nothing more. Any other
// type lists its fields, as a member or beside it in its namespace:
//
//   template <class Archive>
//   void serialize(Archive& archive, Delay& delay) { archive(delay.cause, delay.time); }
//
// cereal is slow to compile, so include this in source files only.

#include <cereal/archives/binary.hpp>
#include <cereal/types/map.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/tuple.hpp>
#include <cereal/types/utility.hpp>
#include <cereal/types/vector.hpp>
#include <sstream>
#include <string>
#include <type_traits>

#include "core/units.hpp"

// In the archives' namespace, these are found for types of any other.
namespace cereal {

template <class Archive, class Tag>
void serialize(Archive& archive, scalecast::Quantity<Tag>& quantity) {
  archive(quantity.value);
}

/// A plain struct, such as a record of numbers and quantities, travels as its memory. It must hold no pointer or view.
template <class Archive, class Plain>
requires(std::is_aggregate_v<Plain>&& std::is_trivially_copyable_v<Plain> &&
         !requires(Archive & archive, Plain& value) { value.serialize(archive); }) void serialize(Archive& archive,
                                                                                                  Plain& value) {
  archive(binary_data(&value, sizeof value));
}

}  // namespace cereal

namespace scalecast {

/// Several values come back as a pair or a tuple.
template <class... Values>
std::string to_bytes(const Values&... values) {
  std::ostringstream stream;
  cereal::BinaryOutputArchive archive(stream);
  archive(values...);
  return std::move(stream).str();
}

/// Throws a std::runtime_error if `bytes` end too early.
template <class Value>
Value from_bytes(const std::string& bytes) {
  std::istringstream stream(bytes);
  cereal::BinaryInputArchive archive(stream);
  Value value{};
  archive(value);
  return value;
}

}  // namespace scalecast

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/errors.hpp"

namespace scalecast {

/// A YAML or JSON value that remembers where it was written. The typed readers throw an InputError at that place.
class Node {
 public:
  enum class Kind { null, scalar, list, map };
  struct Entry;

  Node() = default;
  /// `quoted` keeps text such as "4" or "true" a string when it is written out.
  static Node scalar(std::string text, Position where = {}, bool quoted = false);
  static Node number(double value);
  static Node list(Position where = {});
  static Node map(Position where = {});

  bool is_null() const { return kind_ == Kind::null; }
  bool is_scalar() const { return kind_ == Kind::scalar; }
  bool is_list() const { return kind_ == Kind::list; }
  bool is_map() const { return kind_ == Kind::map; }
  bool is_quoted() const { return quoted_; }
  const Position& position() const { return position_; }
  void place_at(const Position& where);  ///< Moves this node and all below it.

  const std::string& text() const;
  double as_number() const;
  std::int64_t as_count() const;
  bool as_bool() const;
  /// Applies a parser from units.hpp or names.hpp, and places its error here.
  template <class Parse>
  auto as(Parse parse) const {
    return at_position(position_, [&] { return parse(text()); });
  }

  /// A null node has no items and no entries.
  const std::vector<Node>& items() const;
  const std::vector<Entry>& entries() const;
  /// The value under `key`, ignoring case, "_" and "-"; a null node when there is none or this is no map.
  const Node& operator[](std::string_view key) const;
  /// The value under a dotted key; a number selects an item of a list.
  const Node& at(std::string_view dotted_key) const;

  void append(Node item);
  /// Adds an entry without looking for one of the same key.
  void append(std::string key, Node value);
  /// Adds or replaces one entry.
  void put(const std::string& key, Node value, Position key_position = {});
  /// Sets a dotted key, making the maps on the way. A null value removes the key.
  void set(std::string_view dotted_key, Node value);

  [[noreturn]] void fail(const std::string& cause) const;

 private:
  Node* child(std::string_view key);

  Kind kind_ = Kind::null;
  bool quoted_ = false;
  std::string text_;
  std::vector<Node> items_;
  std::vector<Entry> entries_;
  Position position_;
};

struct Node::Entry {
  std::string key;
  Node value;
  Position key_position;
};

/// Whether two keys are the same apart from case, "_" and "-".
bool same_key(std::string_view a, std::string_view b);

}  // namespace scalecast

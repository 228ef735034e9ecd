#include "core/document.hpp"

#include <fmt/core.h>

#include <cctype>
#include <charconv>

#include "core/text.hpp"
#include "core/units.hpp"

namespace scalecast {
namespace {

const Node& absent() {
  static const Node node;
  return node;
}

/// The list index that `key` spells, or the largest size_t.
size_t list_index(std::string_view key) {
  size_t index = 0;
  const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), index);
  return error == std::errc() && end == key.data() + key.size() ? index : static_cast<size_t>(-1);
}

}  // namespace

bool same_key(std::string_view a, std::string_view b) {
  const auto skip_filler = [](std::string_view& key) {
    while (!key.empty() && (key[0] == '_' || key[0] == '-')) key.remove_prefix(1);
  };
  const auto lower = [](char letter) { return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter; };
  for (;; a.remove_prefix(1), b.remove_prefix(1)) {
    skip_filler(a);
    skip_filler(b);
    if (a.empty() || b.empty()) return a.empty() && b.empty();
    if (lower(a[0]) != lower(b[0])) return false;
  }
}

Node Node::scalar(std::string text, Position where, bool quoted) {
  Node node;
  node.kind_ = Kind::scalar;
  node.quoted_ = quoted;
  node.text_ = std::move(text);
  node.position_ = std::move(where);
  return node;
}

Node Node::number(double value) { return scalar(fmt::format("{}", value)); }

Node Node::list(Position where) {
  Node node;
  node.kind_ = Kind::list;
  node.position_ = std::move(where);
  return node;
}

Node Node::map(Position where) {
  Node node = list(std::move(where));
  node.kind_ = Kind::map;
  return node;
}

void Node::place_at(const Position& where) {
  position_ = where;
  for (Node& item : items_) item.place_at(where);
  for (Entry& entry : entries_) {
    entry.key_position = where;
    entry.value.place_at(where);
  }
}

const std::string& Node::text() const {
  if (!is_scalar()) fail(is_null() ? "a value is missing" : "expected one value, not a list or mapping");
  return text_;
}

double Node::as_number() const { return as(parse_number); }

std::int64_t Node::as_count() const { return as(parse_count); }

bool Node::as_bool() const {
  const std::string word = lower(trim(text()));
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  fail(quote(text_) + " is neither true nor false");
}

const std::vector<Node>& Node::items() const {
  if (!is_list() && !is_null()) fail("expected a list");
  return items_;
}

const std::vector<Node::Entry>& Node::entries() const {
  if (!is_map() && !is_null()) fail("expected a mapping of keys to values");
  return entries_;
}

const Node& Node::operator[](std::string_view key) const {
  for (const Entry& entry : entries_) {
    if (same_key(entry.key, key)) return entry.value;
  }
  return absent();
}

const Node& Node::at(std::string_view dotted_key) const {
  const size_t dot = dotted_key.find('.');
  const std::string_view key = dotted_key.substr(0, dot);
  const Node& next = is_list() && list_index(key) < items_.size() ? items_[list_index(key)] : (*this)[key];
  return dot == std::string_view::npos ? next : next.at(dotted_key.substr(dot + 1));
}

void Node::append(Node item) {
  kind_ = Kind::list;
  items_.push_back(std::move(item));
}

void Node::append(std::string key, Node value) {
  kind_ = Kind::map;
  entries_.push_back({std::move(key), std::move(value), {}});
  entries_.back().key_position = entries_.back().value.position();
}

Node* Node::child(std::string_view key) {
  if (is_list()) return list_index(key) < items_.size() ? &items_[list_index(key)] : nullptr;
  for (Entry& entry : entries_) {
    if (same_key(entry.key, key)) return &entry.value;
  }
  return nullptr;
}

void Node::put(const std::string& key, Node value, Position key_position) {
  kind_ = Kind::map;
  for (Entry& entry : entries_) {
    if (entry.key == key) {
      entry.value = std::move(value);
      return;
    }
  }
  entries_.push_back({key, std::move(value), std::move(key_position)});
}

void Node::set(std::string_view dotted_key, Node value) {
  const size_t dot = dotted_key.find('.');
  const std::string key(dotted_key.substr(0, dot));
  Node* existing = child(key);
  if (existing == nullptr) {
    if (value.is_null()) return;
    if (is_list()) value.fail(fmt::format("{} is not an index of a list of {}", quote(key), items_.size()));
    if (is_scalar()) value.fail(fmt::format("cannot set {} inside the single value {}", quote(key), quote(text_)));
    put(key, map(value.position()), value.position());
    existing = &entries_.back().value;
  }
  if (dot != std::string_view::npos) {
    existing->set(dotted_key.substr(dot + 1), std::move(value));
  } else if (!value.is_null()) {
    *existing = std::move(value);
  } else if (is_list()) {
    items_.erase(items_.begin() + (existing - items_.data()));
  } else {
    std::erase_if(entries_, [&](const Entry& entry) { return same_key(entry.key, key); });
  }
}

void Node::fail(const std::string& cause) const { throw InputError(position_, cause); }

}  // namespace scalecast

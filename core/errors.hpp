#pragma once

#include <stdexcept>
#include <string>

namespace scalecast {

/// A place in a user's file. Lines and columns count from 1; 0 is unknown.
struct Position {
  std::string file;
  int line = 0;
  int column = 0;

  /// "cluster.yaml:12:5", or as much of it as is known.
  std::string text() const {
    std::string result = file;
    if (line > 0) result += ":" + std::to_string(line);
    if (line > 0 && column > 0) result += ":" + std::to_string(column);
    return result;
  }
};

/// Bad input or usage: exit status 2.
class InputError : public std::runtime_error {
 public:
  explicit InputError(const std::string& cause) : std::runtime_error(cause) {}
  InputError(const Position& where, const std::string& cause)
      : std::runtime_error(where.file.empty() ? cause : where.text() + ": " + cause), position_(where) {}

  const Position& position() const { return position_; }

  /// This error, at `where` unless it already names a place.
  InputError at(const Position& where) const { return position_.file.empty() ? InputError(where, what()) : *this; }

 private:
  Position position_;
};

/// Something that was started and failed: exit status 1.
class RunError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Returns `work()`, giving any InputError without a place the place `where`.
template <class Work>
auto at_position(const Position& where, Work work) {
  try {
    return work();
  } catch (const InputError& error) {
    throw error.at(where);
  }
}

}  // namespace scalecast

#pragma once

#include <unistd.h>

#include <cerrno>
#include <string>
#include <string_view>
#include <utility>

namespace scalecast {

/// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (valid()) ::close(number_);
  }

  int get() const { return number_; }
  bool valid() const { return number_ >= 0; }

  /// Appends what one read gives to `text`. Returns its size: 0 at the end, negative with errno on failure.
  ssize_t read_some(std::string& text) const {
    char block[16384];
    const ssize_t got = TEMP_FAILURE_RETRY(::read(number_, block, sizeof block));
    if (got > 0) text.append(block, got);
    return got;
  }

  /// Returns false with errno on failure.
  bool write_all(std::string_view text) const {
    while (!text.empty()) {
      const ssize_t sent = TEMP_FAILURE_RETRY(::write(number_, text.data(), text.size()));
      if (sent < 0) return false;
      text.remove_prefix(sent);
    }
    return true;
  }

 private:
  int number_;
};

}  // namespace scalecast

#pragma once

// Work in child processes: a crash there costs only that work, and it may use libraries that start only once a process.

#include <cstring>
#include <functional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace scalecast {

/// What `work` returns in a child. Its InputError is thrown again here, and any other end as a RunError.
/// The caller must have no other threads.
std::string run_forked(const std::function<std::string()>& work);

struct ForkedResult {
  std::string value;
  std::string error;  ///< Empty on success.
};

/// Runs `work(0)` to `work(count - 1)` in a child for each core. The results do not depend on the number of cores.
std::vector<ForkedResult> map_forked(size_t count, const std::function<std::string(size_t)>& work,
                                     const std::function<void(size_t done)>& progress = {});

/// The cores that this process may use, within its affinity mask and its container's quota.
int available_cores();

/// Carries values to the parent, which is the same program and so has the same layouts.
class Packer {
 public:
  template <class Plain>
  Packer& put(const Plain& value) {
    static_assert(std::is_trivially_copyable_v<Plain>);
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    return *this;
  }
  Packer& put(const std::string& text) {
    put(text.size()).bytes_.append(text);
    return *this;
  }
  template <class Plain>
  Packer& put(const std::vector<Plain>& list) {
    put(list.size());
    for (const Plain& item : list) put(item);
    return *this;
  }
  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

class Unpacker {
 public:
  explicit Unpacker(std::string_view bytes) : rest_(bytes) {}

  template <class Plain>
  Plain get() {
    Plain value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }
  template <class Plain>
  std::vector<Plain> list() {
    std::vector<Plain> items(get<size_t>());
    for (Plain& item : items) item = get<Plain>();
    return items;
  }
  std::string text() { return std::string(take(get<size_t>())); }

 private:
  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_ = rest_.substr(count);
    return taken;
  }

  std::string_view rest_;
};

}  // namespace scalecast

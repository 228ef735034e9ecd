#include "core/progress.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

namespace scalecast {

Seconds steady_now() {
  return Seconds(std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count());
}

Progress::Progress(std::string activity, Seconds silence)
    : activity_(std::move(activity)), next_report_(steady_now() + silence) {}

Progress::~Progress() {
  if (line_open_) std::fputs("\r\033[K", stderr);
}

void Progress::update(double done, double total) {
  if (steady_now() < next_report_) return;
  const double share = total > 0 ? std::clamp(done / total, 0.0, 1.0) : 0;
  line_open_ = ::isatty(STDERR_FILENO) != 0;
  if (line_open_) {
    fmt::print(stderr, "\r\033[K{} [{:<20}] {:.0f}%", activity_, std::string(static_cast<size_t>(share * 20), '#'),
               100 * share);
  } else {
    fmt::print(stderr, "{}: {:.0f}%\n", activity_, 100 * share);
  }
  next_report_ = steady_now() + Seconds(line_open_ ? 0.1 : 10);
}

}  // namespace scalecast

#pragma once

#include <unistd.h>

#include <cstdlib>
#include <map>

#include "core/files.hpp"
#include "tests/support/support.hpp"

namespace scalecast::testing {

/// While it lives, this process and its children load the test double in place of the CUDA module.
class CudaDouble {
 public:
  /// `settings` are named as in pretend_gpu.hpp, without SCALECAST_PRETEND_.
  explicit CudaDouble(int gpus = 2, std::map<std::string, std::string> settings = {}) : settings_(std::move(settings)) {
    for (const auto& [name, value] : settings_) ::setenv(("SCALECAST_PRETEND_" + name).c_str(), value.c_str(), 1);
    ::setenv("SCALECAST_CUDA_MODULE", path().c_str(), 1);
    ::setenv("SCALECAST_PRETEND_GPUS", std::to_string(gpus).c_str(), 1);
  }
  CudaDouble(const CudaDouble&) = delete;
  CudaDouble& operator=(const CudaDouble&) = delete;
  ~CudaDouble() {
    ::unsetenv("SCALECAST_CUDA_MODULE");
    for (const auto& [name, value] : settings_) ::unsetenv(("SCALECAST_PRETEND_" + name).c_str());
  }

  static bool built() { return ::access(path().c_str(), R_OK) == 0; }

 private:
  static std::string path() { return beside(program_path(), "tests/cuda-double.so"); }

  std::map<std::string, std::string> settings_;
};

#define SKIP_WITHOUT_CUDA_DOUBLE() \
  if (!::scalecast::testing::CudaDouble::built()) GTEST_SKIP() << "built without CUDA"

}  // namespace scalecast::testing

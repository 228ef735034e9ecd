#pragma once

#include <unistd.h>

#include <cstdlib>

#include "core/files.hpp"
#include "tests/support/support.hpp"

namespace scalecast::testing {

/// While it lives, this process and its children load the test double in place of the CUDA module.
class CudaDouble {
 public:
  explicit CudaDouble(int gpus = 2) {
    ::setenv("SCALECAST_CUDA_MODULE", path().c_str(), 1);
    ::setenv("SCALECAST_PRETEND_GPUS", std::to_string(gpus).c_str(), 1);
  }
  CudaDouble(const CudaDouble&) = delete;
  CudaDouble& operator=(const CudaDouble&) = delete;
  ~CudaDouble() { ::unsetenv("SCALECAST_CUDA_MODULE"); }

  static bool built() { return ::access(path().c_str(), R_OK) == 0; }

 private:
  static std::string path() { return beside(program_path(), "tests/cuda-double.so"); }
};

#define SKIP_WITHOUT_CUDA_DOUBLE() \
  if (!::scalecast::testing::CudaDouble::built()) GTEST_SKIP() << "built without CUDA"

}  // namespace scalecast::testing

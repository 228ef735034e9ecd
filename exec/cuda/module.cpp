#include "exec/cuda/module.hpp"

#include <fmt/core.h>
#include <nccl.h>

#include <mutex>
#include <numeric>

#include "exec/cuda/gpu.hpp"
#include "exec/cuda/handles.hpp"

namespace scalecast::cuda {
namespace {

void check_nccl(ncclResult_t status, const char* doing) {
  if (status != ncclSuccess) throw RunError(fmt::format("NCCL failed in {}: {}", doing, ncclGetErrorString(status)));
}

/// One process drives them all, so each all-reduce is one group of NCCL calls.
class GpuGroup : public DeviceGroup {
 public:
  GpuGroup(int first, int count) {
    for (int i = 0; i < count; ++i) {
      gpus_.push_back(make_gpu(first + i));
      streams_.push_back(make_stream());
    }
    if (count == 1) return;
    std::vector<int> ordinals(count);
    std::iota(ordinals.begin(), ordinals.end(), first);
    std::vector<ncclComm_t> made(count);
    check_nccl(ncclCommInitAll(made.data(), count, ordinals.data()), "starting");
    for (ncclComm_t communicator : made) communicators_.emplace_back(communicator, ncclCommDestroy);
  }

  int size() const override { return static_cast<int>(gpus_.size()); }
  Device& device(int index) override { return *gpus_.at(index); }

  void all_reduce(const std::vector<float*>& arrays, Count elements) override {
    if (communicators_.empty()) return;
    const std::lock_guard lock(mutex_);
    check_nccl(ncclGroupStart(), "an all-reduce");
    ncclResult_t queued = ncclSuccess;
    for (int i = 0; i < size() && queued == ncclSuccess; ++i) {
      queued =
          ncclAllReduce(arrays[i], arrays[i], elements, ncclFloat, ncclSum, communicators_[i].get(), streams_[i].get());
    }
    check_nccl(ncclGroupEnd(), "an all-reduce");
    check_nccl(queued, "an all-reduce");
    for (int i = 0; i < size(); ++i) {
      gpus_[i]->activate();
      check(cudaStreamSynchronize(streams_[i].get()), "an all-reduce");
    }
  }

 private:
  std::vector<std::unique_ptr<Device>> gpus_;
  std::vector<Owned<cudaStream_t>> streams_;
  std::vector<Owned<ncclComm_t>> communicators_;
  std::mutex mutex_;
};

}  // namespace
}  // namespace scalecast::cuda

scalecast::DeviceGroup* scalecast_open_gpus(int first, int count) {
  using scalecast::InputError;
  int present = 0;
  const cudaError_t status = cudaGetDeviceCount(&present);
  if (status == cudaErrorInsufficientDriver) {
    throw InputError(fmt::format("CUDA is not available: there is no NVIDIA driver, or it is too old for CUDA {}",
                                 CUDART_VERSION / 1000));
  }
  if (status != cudaSuccess) throw InputError(fmt::format("CUDA is not available: {}", cudaGetErrorString(status)));
  const int needed = first + std::max(count, 1);
  if (needed > present) throw InputError(fmt::format("this needs {} GPUs, and CUDA finds {}", needed, present));
  return new scalecast::cuda::GpuGroup(first, count > 0 ? count : present - first);
}

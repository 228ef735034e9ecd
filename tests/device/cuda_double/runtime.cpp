// The CUDA runtime, cuBLAS and NCCL. SCALECAST_PRETEND_GPUS sets the number of GPUs; there are two by default.

#include <cublas_v2.h>
#include <nccl.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>

#include "exec/cpu/host_loops.hpp"
#include "exec/cuda/launch.hpp"
#include "tests/device/cuda_double/pretend_gpu.hpp"

namespace scalecast::pretend {
namespace {

struct Allocation {
  size_t bytes;
  int gpu;
};
struct Pending {
  float* array;
  size_t count;
};

constexpr size_t capacity = size_t{16} << 30, guard_bytes = 64;
constexpr char guard_value = 0x5a;
std::mutex mutex;
std::map<const char*, Allocation> allocations;
thread_local int current_gpu = 0;
thread_local std::vector<Pending> group;

int gpu_count() {
  const char* chosen = std::getenv("SCALECAST_PRETEND_GPUS");
  return chosen != nullptr ? std::atoi(chosen) : 2;
}

double milliseconds_now() {
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

size_t used_bytes() {
  const std::lock_guard lock(mutex);
  size_t total = 0;
  for (const auto& [start, allocation] : allocations) total += allocation.gpu == current_gpu ? allocation.bytes : 0;
  return total;
}

Precision precision_of(cudaDataType type) {
  return type == CUDA_R_16F ? Precision::fp16 : type == CUDA_R_16BF ? Precision::bf16 : Precision::fp32;
}

/// A stream remembers its GPU, as work may be queued on it only while that GPU is current.
bool is_current(cudaStream_t stream) { return stream != nullptr && *reinterpret_cast<int*>(stream) == current_gpu; }

}  // namespace

bool on_gpu(const void* start, size_t bytes) {
  const std::lock_guard lock(mutex);
  const auto* first = static_cast<const char*>(start);
  auto found = allocations.upper_bound(first);
  if (found == allocations.begin()) return false;
  --found;
  return found->second.gpu == current_gpu && first + bytes <= found->first + found->second.bytes;
}

}  // namespace scalecast::pretend

using namespace scalecast;
using namespace scalecast::pretend;

cudaError_t scalecast::cuda::launch(const Loop& loop, Precision precision, cudaStream_t stream) {
  if (!is_current(stream)) return cudaErrorInvalidResourceHandle;
  std::visit(
      [&](const auto& body) {
        if (precision == Precision::fp16) return run_share<Half>(body, 0, 1);
        if (precision == Precision::bf16) return run_share<BrainFloat>(body, 0, 1);
        run_share<float>(body, 0, 1);
      },
      loop.body);
  return cudaSuccess;
}

cudaError_t scalecast::cuda::hold(long long /*cycles*/, cudaStream_t stream) {
  return is_current(stream) ? cudaSuccess : cudaErrorInvalidResourceHandle;
}

extern "C" {

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorNoDevice           ? "no CUDA-capable device is detected"
         : error == cudaErrorMemoryAllocation ? "out of memory"
                                              : "the test double refused an argument";
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = gpu_count();
  return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaSetDevice(int device) {
  current_gpu = device;
  return device < gpu_count() ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  static std::once_flag warned;
  std::call_once(warned, [] {
    std::fputs("warning: the CUDA test double runs on the CPU; its times say nothing about any GPU\n", stderr);
  });
  std::strcpy(properties->name, "CUDA test double (not a GPU)");
  properties->major = 8;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *total = capacity;
  *free = capacity - used_bytes();
  return cudaSuccess;
}

/// New memory holds NaNs, so that reading it shows, and ends in a guard that shows writing past it.
cudaError_t cudaMalloc(void** memory, size_t bytes) {
  if (used_bytes() + bytes > capacity) return cudaErrorMemoryAllocation;
  auto* start = static_cast<char*>(*memory = std::malloc(bytes + guard_bytes));
  std::memset(start, 0xff, bytes);
  std::memset(start + bytes, guard_value, guard_bytes);
  const std::lock_guard lock(mutex);
  allocations[start] = {bytes, current_gpu};
  return cudaSuccess;
}

cudaError_t cudaFree(void* memory) {
  const std::lock_guard lock(mutex);
  const auto* start = static_cast<const char*>(memory);
  const char* guard = start + allocations.at(start).bytes;
  if (std::count(guard, guard + guard_bytes, guard_value) != guard_bytes) std::abort();
  allocations.erase(start);
  std::free(memory);
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** memory, size_t bytes, unsigned /*flags*/) {
  *memory = std::malloc(bytes);
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* memory) {
  std::free(memory);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  const bool uploads = kind == cudaMemcpyHostToDevice;
  if (!is_current(stream) || on_gpu(to, bytes) != uploads || on_gpu(from, bytes) == uploads)
    return cudaErrorInvalidValue;
  std::memcpy(to, from, bytes);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* memory, int value, size_t bytes, cudaStream_t stream) {
  if (!is_current(stream) || !on_gpu(memory, bytes)) return cudaErrorInvalidValue;
  std::memset(memory, value, bytes);
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  *stream = reinterpret_cast<cudaStream_t>(new int(current_gpu));
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete reinterpret_cast<int*>(stream);
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) { return cudaSuccess; }

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  *event = reinterpret_cast<cudaEvent_t>(new double());
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete reinterpret_cast<double*>(event);
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  *reinterpret_cast<double*>(event) = milliseconds_now();
  return is_current(stream) ? cudaSuccess : cudaErrorInvalidResourceHandle;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  *milliseconds = static_cast<float>(*reinterpret_cast<double*>(end) - *reinterpret_cast<double*>(start));
  return cudaSuccess;
}

const char* cublasGetStatusString(cublasStatus_t /*status*/) { return "the test double refused an argument"; }
cublasStatus_t cublasSetStream(cublasHandle_t /*handle*/, cudaStream_t /*stream*/) { return CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasSetMathMode(cublasHandle_t /*handle*/, cublasMath_t mode) {
  return mode == CUBLAS_DEFAULT_MATH ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = new_handle<cublasHandle_t>();
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  ::operator delete(handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t /*handle*/, cublasOperation_t turn_a, cublasOperation_t turn_b,
                                          int m, int n, int k, const void* alpha, const void* a_data,
                                          cudaDataType a_type, int lda, long long a_step, const void* b_data,
                                          cudaDataType b_type, int ldb, long long b_step, const void* beta,
                                          void* c_data, cudaDataType c_type, int ldc, long long c_step, int count,
                                          cublasComputeType_t math, cublasGemmAlgo_t /*algorithm*/) {
  const Array a{a_data, precision_of(a_type)}, b{b_data, precision_of(b_type)}, c{c_data, precision_of(c_type)};
  const auto a_at = [&](Count set, Count row, Count column) {
    return set * a_step + (turn_a == CUBLAS_OP_N ? row + column * lda : column + row * lda);
  };
  const auto b_at = [&](Count set, Count row, Count column) {
    return set * b_step + (turn_b == CUBLAS_OP_N ? row + column * ldb : column + row * ldb);
  };
  const auto c_at = [&](Count set, Count row, Count column) { return set * c_step + row + column * ldc; };
  if (lda < (turn_a == CUBLAS_OP_N ? m : k) || ldb < (turn_b == CUBLAS_OP_N ? k : n) || ldc < m || a_type != b_type ||
      !a.holds(a_at(count - 1, m - 1, k - 1) + 1) || !b.holds(b_at(count - 1, k - 1, n - 1) + 1) ||
      !c.holds(c_at(count - 1, m - 1, n - 1) + 1)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  const bool tf32 = math == CUBLAS_COMPUTE_32F_FAST_TF32;
  for (Count i = 0; i < Count{count} * m * n; ++i) {
    const Count set = i / m / n, column = i / m % n, row = i % m;
    double total = 0;
    for (Count j = 0; j < k; ++j) {
      const float left = a[a_at(set, row, j)], right = b[b_at(set, j, column)];
      total += tf32 ? as_tf32(left) * as_tf32(right) : left * right;
    }
    c.blend(c_at(set, row, column), total, alpha, beta);
  }
  return CUBLAS_STATUS_SUCCESS;
}

const char* ncclGetErrorString(ncclResult_t /*result*/) { return "the test double refused an argument"; }

ncclResult_t ncclCommInitAll(ncclComm_t* communicators, int count, const int* gpus) {
  for (int i = 0; i < count; ++i) communicators[i] = reinterpret_cast<ncclComm_t>(new int(gpus[i]));
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  delete reinterpret_cast<int*>(communicator);
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  group.clear();
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t operation,
                           ncclComm_t communicator, cudaStream_t stream) {
  const int caller = current_gpu;
  current_gpu = *reinterpret_cast<int*>(communicator);
  const bool valid = from == to && type == ncclFloat && operation == ncclSum && is_current(stream) &&
                     on_gpu(to, count * sizeof(float));
  current_gpu = caller;
  if (valid) group.push_back({static_cast<float*>(to), count});
  return valid ? ncclSuccess : ncclInvalidArgument;
}

ncclResult_t ncclGroupEnd() {
  for (size_t i = 0; !group.empty() && i < group[0].count; ++i) {
    float total = 0;
    for (const Pending& rank : group) total += rank.array[i];
    for (const Pending& rank : group) rank.array[i] = total;
  }
  return ncclSuccess;
}

}  // extern "C"

#include "exec/cuda/gpu.hpp"

#include <cublas_v2.h>
#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "exec/cuda/cudnn_library.hpp"
#include "exec/cuda/launch.hpp"

namespace scalecast::cuda {
namespace {

void check_blas(cublasStatus_t status, const char* doing) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw RunError(fmt::format("cuBLAS failed in {}: {}", doing, cublasGetStatusString(status)));
}

Owned<cublasHandle_t> make_blas(cudaStream_t stream) {
  cublasHandle_t handle = nullptr;
  check_blas(cublasCreate(&handle), "starting");
  Owned<cublasHandle_t> owned(handle, cublasDestroy);
  check_blas(cublasSetStream(handle, stream), "starting");
  // In this mode only a product's compute type can allow TF32.
  check_blas(cublasSetMathMode(handle, CUBLAS_DEFAULT_MATH), "starting");
  return owned;
}

cudaDeviceProp select_and_describe(int ordinal) {
  cudaDeviceProp properties{};
  check(cudaSetDevice(ordinal), "choosing a GPU");
  check(cudaGetDeviceProperties(&properties, ordinal), "describing a GPU");
  return properties;
}

class Gpu : public Device {
 public:
  explicit Gpu(int ordinal) : ordinal_(ordinal) {}

  std::string name() const override { return properties_.name; }
  std::string method(Precision precision) const override {
    const char* math = precision == Precision::fp32 ? "TF32 off" : "tensor cores allowed, fp32 sums";
    return fmt::format(
        "CUDA {}.{}, cuDNN {} (legacy calls, NHWC), cuBLAS, {} ({}), unfused kernels, launch time left out",
        CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10, cudnnGetVersion(), name_of(precision), math);
  }
  bool supports(Precision precision) const override {
    constexpr int ampere = 8;
    return precision == Precision::fp32 || precision == Precision::fp16 || properties_.major >= ampere;
  }
  bool is_host() const override { return false; }
  Bytes free_memory() const override {
    size_t free = 0, total = 0;
    check(cudaMemGetInfo(&free, &total), "asking for free memory");
    return Bytes(static_cast<double>(free));
  }
  void activate() override { check(cudaSetDevice(ordinal_), "choosing a GPU"); }

  Memory allocate(size_t bytes) override {
    void* memory = nullptr;
    check(cudaMalloc(&memory, std::max<size_t>(bytes, 1)), "allocating memory");
    return {memory, cudaFree};
  }
  Memory allocate_pinned(size_t bytes) override {
    void* memory = nullptr;
    check(cudaHostAlloc(&memory, std::max<size_t>(bytes, 1), cudaHostAllocPortable), "allocating pinned memory");
    return {memory, cudaFreeHost};
  }
  void upload(void* to, const void* from, size_t bytes) override {
    copy(to, from, bytes, cudaMemcpyHostToDevice, uploads_.get());
  }
  void download(void* to, const void* from, size_t bytes) override {
    copy(to, from, bytes, cudaMemcpyDeviceToHost, downloads_.get());
  }
  void zero(void* memory, size_t bytes) override {
    check(cudaMemsetAsync(memory, 0, bytes, work_.get()), "clearing memory");
  }
  void synchronize() override { check(cudaStreamSynchronize(work_.get()), "a kernel"); }

  Seconds time(const std::function<void()>& work) override {
    if (!event_cost_) {
      event_cost_ = between_events([] {});
      for (int i = 0; i < 8; ++i) event_cost_ = std::min(*event_cost_, between_events([] {}));
    }
    return std::max(Seconds(), between_events(work) - *event_cost_);
  }

  void run(const Loop& loop, Precision precision) override {
    std::visit(
        [&]<class Body>(const Body& body) {
          if constexpr (std::is_base_of_v<loop::Columns, Body>) zero(body.totals, body.columns * sizeof(float));
        },
        loop.body);
    check(launch(loop, precision, work_.get()), "launching a kernel");
  }

  /// cuBLAS is column-major, so it computes the transposed result from the factors in reverse order.
  void multiply(const Product& p, Precision precision) override {
    const cudaDataType type = precision == Precision::fp16   ? CUDA_R_16F
                              : precision == Precision::bf16 ? CUDA_R_16BF
                                                             : CUDA_R_32F;
    const cudaDataType result = p.fp32_result ? CUDA_R_32F : type;
    const cublasComputeType_t math = precision == Precision::tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    const auto turn = [](const Product::Factor& factor) { return factor.transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
    const float alpha = 1, beta = p.add ? 1 : 0;
    check_blas(cublasGemmStridedBatchedEx(blas_.get(), turn(p.right), turn(p.left), small(p.n), small(p.m), small(p.k),
                                          &alpha, p.right.data, type, small(p.right.stride), p.k * p.n, p.left.data,
                                          type, small(p.left.stride), p.m * p.k, &beta, p.result, result,
                                          small(p.result_stride), p.m * p.n, small(p.count), math, CUBLAS_GEMM_DEFAULT),
               "a matrix product");
  }

  std::unique_ptr<Routine> convolution(const op::Convolution& shape, Count batch, Precision precision) override {
    return make_convolution(cudnn_, shape, batch, precision);
  }
  std::unique_ptr<Routine> pooling(const op::Pooling& shape, Count batch, Precision precision) override {
    return make_pooling(cudnn_, shape, batch, precision);
  }
  std::unique_ptr<Routine> batch_norm(const op::BatchNorm& shape, Count batch, Precision precision) override {
    return make_batch_norm(cudnn_, shape, batch, precision);
  }

 private:
  static void copy(void* to, const void* from, size_t bytes, cudaMemcpyKind direction, cudaStream_t stream) {
    if (bytes == 0) return;
    check(cudaMemcpyAsync(to, from, bytes, direction, stream), "a copy");
    check(cudaStreamSynchronize(stream), "a copy");
  }

  /// The stream is held while the host queues the work, so the events do not see the launches.
  Seconds between_events(const std::function<void()>& work) {
    constexpr long long hold_cycles = 1'000'000;  // Some 0.6 ms: enough for about a hundred launches.
    check(hold(hold_cycles, work_.get()), "timing");
    check(cudaEventRecord(start_.get(), work_.get()), "timing");
    work();
    check(cudaEventRecord(stop_.get(), work_.get()), "timing");
    synchronize();
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()), "timing");
    return Seconds(milliseconds / 1e3);
  }

  int ordinal_;
  cudaDeviceProp properties_ = select_and_describe(ordinal_);
  Owned<cudaStream_t> work_ = make_stream(), uploads_ = make_stream(), downloads_ = make_stream();
  Owned<cudaEvent_t> start_ = make_event(), stop_ = make_event();
  Owned<cublasHandle_t> blas_ = make_blas(work_.get());
  Cudnn cudnn_{*this, work_.get()};
  std::optional<Seconds> event_cost_;
};

}  // namespace

std::unique_ptr<Device> make_gpu(int ordinal) { return std::make_unique<Gpu>(ordinal); }

}  // namespace scalecast::cuda

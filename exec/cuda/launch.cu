#include <algorithm>
#include <cfloat>
#include <type_traits>

#include "exec/cuda/launch.hpp"

namespace scalecast::cuda {
namespace {

constexpr int warp = 32;
constexpr int block = 256;
constexpr Count most_blocks = 65535;  // Along y; x allows more, but gains nothing by it.

unsigned blocks_for(Count items, Count per_block) {
  return static_cast<unsigned>(std::clamp<Count>((items + per_block - 1) / per_block, 1, most_blocks));
}

/// The threads of one block, which must be whole warps that all make the same calls.
struct BlockLanes {
  template <class Work>
  __device__ void each(Count count, Work work) const {
    for (Count i = threadIdx.x; i < count; i += blockDim.x) work(i);
  }

  template <class Term>
  __device__ float sum(Count count, Term term) const {
    return reduce(count, term, 0, [](float a, float b) { return a + b; });
  }

  template <class Term>
  __device__ float largest(Count count, Term term) const {
    return reduce(count, term, -FLT_MAX, [](float a, float b) { return fmaxf(a, b); });
  }

  template <class Term, class Combine>
  __device__ float reduce(Count count, Term term, float neutral, Combine combine) const {
    __shared__ float by_warp[block / warp];
    float result = neutral;
    for (Count i = threadIdx.x; i < count; i += blockDim.x) result = combine(result, term(i));
    for (int distance = warp / 2; distance > 0; distance /= 2)
      result = combine(result, __shfl_xor_sync(~0U, result, distance));
    __syncthreads();  // The last reduction's readers are done.
    if (threadIdx.x % warp == 0) by_warp[threadIdx.x / warp] = result;
    __syncthreads();
    result = neutral;
    for (unsigned i = 0; i < blockDim.x / warp; ++i) result = combine(result, by_warp[i]);
    return result;
  }
};

template <class T, class Body>
__global__ void each_element(const Body body) {
  for (Count row = Count{blockIdx.y} * blockDim.y + threadIdx.y; row < body.rows;
       row += Count{gridDim.y} * blockDim.y) {
    for (Count i = Count{blockIdx.x} * blockDim.x + threadIdx.x; i < body.columns; i += Count{gridDim.x} * blockDim.x) {
      body.template at<T>(row, i);
    }
  }
}

template <class T, class Body>
__global__ void each_row(const Body body) {
  for (Count row = blockIdx.x; row < body.rows; row += gridDim.x) body.template across<T>(row, BlockLanes());
}

template <class T, class Body>
__global__ void each_column(const Body body) {
  for (Count i = Count{blockIdx.x} * blockDim.x + threadIdx.x; i < body.columns; i += Count{gridDim.x} * blockDim.x) {
    float total = 0;
    for (Count row = blockIdx.y; row < body.rows; row += gridDim.y) total += body.template term<T>(row, i);
    atomicAdd(body.totals + i, total);
  }
}

template <class T, class Body>
void start(const Body& body, cudaStream_t stream) {
  constexpr Count per_thread = 4, rows_per_sum = 64;
  if (body.rows == 0 || body.columns == 0) return;
  unsigned across = warp;
  while (across < block && across * per_thread < body.columns) across *= 2;
  if constexpr (std::is_base_of_v<loop::Rows, Body>) {
    each_row<T><<<blocks_for(body.rows, 1), across, 0, stream>>>(body);
  } else if constexpr (std::is_base_of_v<loop::Columns, Body>) {
    each_column<T>
        <<<dim3(blocks_for(body.columns, across), blocks_for(body.rows, rows_per_sum)), across, 0, stream>>>(body);
  } else {
    const dim3 threads(across, block / across);
    each_element<T>
        <<<dim3(blocks_for(body.columns, across * per_thread), blocks_for(body.rows, threads.y)), threads, 0, stream>>>(
            body);
  }
}

__global__ void spin(long long cycles) {
  const long long begin = clock64();
  while (clock64() - begin < cycles) {
  }
}

}  // namespace

cudaError_t launch(const Loop& loop, Precision precision, cudaStream_t stream) {
  std::visit(
      [&](const auto& body) {
        if (precision == Precision::fp16) return start<Half>(body, stream);
        if (precision == Precision::bf16) return start<BrainFloat>(body, stream);
        start<float>(body, stream);
      },
      loop.body);
  return cudaGetLastError();
}

cudaError_t hold(long long cycles, cudaStream_t stream) {
  spin<<<1, 1, 0, stream>>>(cycles);
  return cudaGetLastError();
}

}  // namespace scalecast::cuda

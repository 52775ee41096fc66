// The one place where kernels are launched. A kernel is a device lambda or
// functor that holds its arguments, and indexes with 64 bits.

#ifndef SHARDWRIGHT_KERNELS_CUDA_LAUNCH_H_
#define SHARDWRIGHT_KERNELS_CUDA_LAUNCH_H_

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdint>

#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/kernels/cuda/binders.h"
#include "shardwright/runtime/cuda/cuda_device.h"

namespace shardwright::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr int kMaxBlockThreads = 256;
inline constexpr unsigned kAllLanes = 0xffffffffU;

// Blocks and threads are numbered along x alone, where the limit is highest.
struct Grid {
  int64_t blocks = 1;
  int threads = kMaxBlockThreads;
  int shared_bytes = 0;
};

// The block's `shared_bytes` of shared memory.
extern __shared__ float4 shared_memory[];

inline __device__ float* SharedFloats() {
  return reinterpret_cast<float*>(shared_memory);
}
inline __device__ int ThreadIndex() { return static_cast<int>(threadIdx.x); }
inline __device__ int BlockThreads() { return static_cast<int>(blockDim.x); }
inline __device__ int64_t BlockIndex() { return blockIdx.x; }
inline __device__ int64_t GridIndex() {
  return (BlockIndex() * BlockThreads()) + ThreadIndex();
}

// How many of `limit` places from `begin` on lie before `end`.
inline __device__ int Remaining(int64_t begin, int64_t end, int limit) {
  return end - begin < limit ? static_cast<int>(end - begin) : limit;
}

template <int Threads, int Resident, typename Body>
__global__ void __launch_bounds__(Threads, Resident)
    Run(const __grid_constant__ Body body) {
  body();
}

// A kernel that calls body() in every thread of `grid`. It is compiled so that
// `Resident` blocks of up to `Threads` threads fit in a multiprocessor's
// registers. The default of one keeps ptxas from spilling to fit more.
template <int Threads = kMaxBlockThreads, int Resident = 1, typename Body>
Bound BindGrid(Stream& queue, const Grid& grid, const Body& body) {
  SW_RETURN_IF_ERROR(CheckBlocks(grid.blocks));
  const CudaStream* stream = &CudaStream::From(queue);
  const auto* function =
      reinterpret_cast<const void*>(&Run<Threads, Resident, Body>);
  SW_RETURN_IF_ERROR(stream->Select());
  // This also loads the code. Loading it at the first launch could wait for a
  // collective that is itself waiting.
  cudaFuncAttributes attributes;
  SW_RETURN_IF_ERROR(Check(cudaFuncGetAttributes(&attributes, function),
                           "cudaFuncGetAttributes"));
  if (grid.shared_bytes > attributes.maxDynamicSharedSizeBytes) {
    SW_RETURN_IF_ERROR(
        Check(cudaFuncSetAttribute(function,
                                   cudaFuncAttributeMaxDynamicSharedMemorySize,
                                   grid.shared_bytes),
              "cudaFuncSetAttribute"));
  }
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(static_cast<unsigned>(grid.blocks));
  config.blockDim = dim3(grid.threads);
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = stream->handle();
  return Kernel([stream, config, body] {
    SW_RETURN_IF_ERROR(stream->Select());
    return Check(
        cudaLaunchKernelEx(&config, Run<Threads, Resident, Body>, body),
        "cudaLaunchKernelEx");
  });
}

// A kernel that calls body(i) for each i below `count`, one to a thread.
template <typename Body>
Bound BindEach(Stream& stream, int64_t count, Body body) {
  return BindGrid(stream, {.blocks = CeilDiv(count, kMaxBlockThreads)},
                  [=] __device__() {
                    if (const int64_t i = GridIndex(); i < count) body(i);
                  });
}

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_KERNELS_CUDA_LAUNCH_H_

// What nvcc gives every .cu file, for the host compiler. The build includes it
// ahead of each.

#ifndef SHARDWRIGHT_TESTS_RIG_CUDA_LANGUAGE_H_
#define SHARDWRIGHT_TESTS_RIG_CUDA_LANGUAGE_H_

#include <cuda_runtime_api.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>
#include <utility>

#include "shardwright/tests/rig/fibers.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the names are CUDA's.

// NVIDIA's headers already define __device__ and __global__ as nothing here.
#undef __shared__
#undef __launch_bounds__
#undef __grid_constant__
#define __shared__ thread_local
#ifdef SW_COUNTING
// The linker could give a function that stayed a call an uninstrumented copy.
#define __launch_bounds__(...) __attribute__((flatten))
#else
#define __launch_bounds__(...)
#endif
#define __grid_constant__

inline const uint3& threadIdx = shardwright::rig::here.thread;
inline const uint3& blockIdx = shardwright::rig::here.block;
inline const dim3& blockDim = shardwright::rig::here.block_size;
inline const dim3& gridDim = shardwright::rig::here.grid_size;

inline void __syncthreads() { shardwright::rig::MeetBlock(); }
inline void __syncwarp(unsigned mask = ~0U) {
  shardwright::rig::MeetWarp(mask, 0);
}

template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int bits) {
  const int lane = shardwright::rig::here.lane ^ bits;
  return std::bit_cast<T>(
      shardwright::rig::MeetWarp(mask, std::bit_cast<uint32_t>(value))[lane]);
}

inline uint32_t __shfl_sync(unsigned mask, uint32_t value, int lane) {
  return shardwright::rig::MeetWarp(mask, value)[lane];
}

inline int __reduce_min_sync(unsigned mask, int value) {
  const auto& all = shardwright::rig::MeetWarp(mask, value);
  return static_cast<int>(std::ranges::min(
      all, {}, [](uint32_t bits) { return static_cast<int>(bits); }));
}

inline int __reduce_max_sync(unsigned mask, int value) {
  const auto& all = shardwright::rig::MeetWarp(mask, value);
  return static_cast<int>(std::ranges::max(
      all, {}, [](uint32_t bits) { return static_cast<int>(bits); }));
}

inline unsigned __ballot_sync(unsigned mask, bool vote) {
  unsigned votes = 0;
  const unsigned own = vote ? 1U << shardwright::rig::here.lane : 0;
  for (const uint32_t bit : shardwright::rig::MeetWarp(mask, own)) votes |= bit;
  return votes;
}

inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __popc(unsigned x) { return std::popcount(x); }

// NOLINTEND(bugprone-reserved-identifier)

namespace shardwright::rig {

cudaError_t Launch(const cudaLaunchConfig_t& config, const void* function,
                   std::function<void()> body);

}  // namespace shardwright::rig

template <typename... Parameters, typename... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config,
                               void (*kernel)(Parameters...),
                               const Arguments&... arguments) {
  static_assert((sizeof(Parameters) + ... + 0) <= 4096);
  return shardwright::rig::Launch(*config,
                                  reinterpret_cast<const void*>(kernel),
                                  [=] { kernel(arguments...); });
}

#endif  // SHARDWRIGHT_TESTS_RIG_CUDA_LANGUAGE_H_

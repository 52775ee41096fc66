#ifndef SHARDWRIGHT_KERNELS_CPU_AVX512_INTRINSICS_H_
#define SHARDWRIGHT_KERNELS_CPU_AVX512_INTRINSICS_H_

#include <immintrin.h>

#include <algorithm>
#include <cstdint>

// The files as a whole are built for any x86-64, as are the templates that they
// share with other files. The compiler emits a bf16 instruction only where an
// intrinsic asks for it, so the fp32 paths run on processors that have none.
#define SW_AVX512 \
  __attribute__((target("avx512f,avx512bw,avx512vl,avx512bf16")))
#define SW_AVX512_INLINE SW_AVX512 inline __attribute__((always_inline))

namespace shardwright::cpu::avx512 {

inline constexpr int64_t kLineBytes = 64;

// A mask of the first `count` lanes of 32, which may be none or all.
inline uint32_t FirstLanes(int64_t count) {
  return (uint64_t{1} << std::clamp<int64_t>(count, 0, 32)) - 1;
}

}  // namespace shardwright::cpu::avx512

#endif  // SHARDWRIGHT_KERNELS_CPU_AVX512_INTRINSICS_H_

// A matmul for AVX-512 that takes its sizes at run time, as the groups of an
// expert layer need. It runs on the calling thread.

#ifndef SHARDWRIGHT_KERNELS_CPU_AVX512_GEMM_H_
#define SHARDWRIGHT_KERNELS_CPU_AVX512_GEMM_H_

#include <cstddef>
#include <cstdint>

#include "shardwright/kernels/cpu/simd/floats.h"

namespace shardwright::cpu::avx512 {

// c [m, n] = a [m, k] x b [k, n], or += with `accumulate`. a and b are both
// fp32 or both bf16. c is either, and is rounded once. k may be 0.
struct GemmCall {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  Rows a;
  bool transpose_a = false;
  Rows b;
  bool transpose_b = false;
  Rows c;
  bool accumulate = false;
};

// Enough for any smaller sizes too.
int64_t GemmScratchBytes(const GemmCall& call);

// The order of each sum depends on k alone.
void Gemm(const GemmCall& call, std::byte* scratch);

}  // namespace shardwright::cpu::avx512

#endif  // SHARDWRIGHT_KERNELS_CPU_AVX512_GEMM_H_

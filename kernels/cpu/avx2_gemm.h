// Our own fp32 matmul, for processors with AVX2 and without AVX-512. There it
// is faster than oneDNN's, most of all with a transposed left operand.

#ifndef SHARDWRIGHT_KERNELS_CPU_AVX2_GEMM_H_
#define SHARDWRIGHT_KERNELS_CPU_AVX2_GEMM_H_

#include <cstddef>
#include <cstdint>

#include "shardwright/kernels/cpu/gemm.h"

namespace shardwright::cpu {

// It is enough for any smaller problem too.
int64_t Avx2GemmScratchBytes(const Gemm::Problem& problem);

// The order of each sum depends on the depth alone.
void Avx2Gemm(const Gemm::Problem& problem, const float* a, const float* b,
              float* c, const float* bias, std::byte* scratch);

}  // namespace shardwright::cpu

#endif  // SHARDWRIGHT_KERNELS_CPU_AVX2_GEMM_H_

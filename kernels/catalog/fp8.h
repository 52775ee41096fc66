// The kernels of matmuls in fp8.

#ifndef SHARDWRIGHT_KERNELS_CATALOG_FP8_H_
#define SHARDWRIGHT_KERNELS_CATALOG_FP8_H_

#include "shardwright/kernels/catalog/catalog.h"

namespace shardwright::catalog {

// The rate of large fp8 matmuls on the target, as a multiple of the 16-bit one.
double Fp8Speedup(const Target& target);

// For each form of matmul_fp8.
KernelChoice ChooseFp8Matmul(const Signature& s, const Target& target);

// The plain matmul that a matmul_fp8 is on the CPU: of its operands widened to
// bf16, which holds them exactly, and with an fp32 result.
Signature WidenedFp8Matmul(const TensorType& a, const TensorType& b);

// The CPU's workspace holds those three tensors, each on such a boundary, and
// then the plain matmul's workspace.
inline constexpr int64_t kWidenedAlignment = 256;

}  // namespace shardwright::catalog

#endif  // SHARDWRIGHT_KERNELS_CATALOG_FP8_H_

#ifndef SHARDWRIGHT_KERNELS_CUDA_MATMUL_H_
#define SHARDWRIGHT_KERNELS_CUDA_MATMUL_H_

#include "absl/status/status.h"
#include "shardwright/kernels/cuda/binders.h"

namespace shardwright::cuda {

// Opens cuBLASLt on `gpu`, and adds the matmul ops. `binders` must have the
// elementwise ones.
absl::Status AddMatmulKernels(int gpu, Binders& binders);

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_KERNELS_CUDA_MATMUL_H_

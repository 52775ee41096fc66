#ifndef SHARDWRIGHT_KERNELS_CUDA_FP8_MATMUL_H_
#define SHARDWRIGHT_KERNELS_CUDA_FP8_MATMUL_H_

#include "absl/status/status.h"
#include "shardwright/kernels/cuda/binders.h"

namespace shardwright::cuda {

// Adds the forms of matmul_fp8, on a cuBLASLt handle of their own. `binders`
// must have the elementwise ops. Binding fails for a tensor that is not aligned
// to 16 bytes, which no pass makes.
absl::Status AddFp8MatmulKernels(Binders& binders);

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_KERNELS_CUDA_FP8_MATMUL_H_

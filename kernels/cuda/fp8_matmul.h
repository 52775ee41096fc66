#ifndef SHARDWRIGHT_KERNELS_CUDA_FP8_MATMUL_H_
#define SHARDWRIGHT_KERNELS_CUDA_FP8_MATMUL_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/kernels/cuda/binders.h"

namespace shardwright::cuda {

// Adds the forms of matmul_fp8, on a cuBLASLt handle of their own. `binders`
// must have the elementwise ops. Binding fails for a tensor that is not aligned
// to 16 bytes, which no pass makes. They take the attribute `algorithm` as the
// other matmuls do.
absl::Status AddFp8MatmulKernels(Binders& binders);

// The names of cuBLASLt's proposals, in its order. Empty for another op.
absl::StatusOr<std::vector<std::string>> Fp8MatmulAlgorithms(
    const KernelCall& call);

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_KERNELS_CUDA_FP8_MATMUL_H_

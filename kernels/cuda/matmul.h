#ifndef SHARDWRIGHT_KERNELS_CUDA_MATMUL_H_
#define SHARDWRIGHT_KERNELS_CUDA_MATMUL_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/kernels/cuda/binders.h"

namespace shardwright::cuda {

// Opens cuBLASLt on `gpu`, and adds the matmul ops. `binders` must have the
// elementwise ones.
//
// A call's attribute `algorithm`, if it has one, names the algorithm for its
// largest product. That is used only if cuBLASLt proposes it for this very call
// on this GPU, so no name can lead to a wrong result. Otherwise the call gets
// the first proposal, with a warning.
absl::Status AddMatmulKernels(int gpu, Binders& binders);

// The names of those proposals, or of an fp8 matmul's, in cuBLASLt's order.
// Empty for another op.
absl::StatusOr<std::vector<std::string>> MatmulAlgorithms(
    const KernelCall& call);

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_KERNELS_CUDA_MATMUL_H_

// The algorithms that cuBLASLt proposes for a product, and the names by which a
// machine's profile chooses among them.

#ifndef SHARDWRIGHT_KERNELS_CUDA_MATMUL_ALGORITHMS_H_
#define SHARDWRIGHT_KERNELS_CUDA_MATMUL_ALGORITHMS_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/kernels/cuda/cublas_lt.h"
#include "shardwright/runtime/kernel.h"

namespace shardwright::cuda {

// How many of cuBLASLt's proposals are worth timing.
inline constexpr int kProposals = 8;

// The call's attribute `algorithm`, or "".
std::string_view WantedAlgorithm(const KernelCall& call);

// A name is the library's version, and then the algorithm's id, tile, splits of
// k, reduction, swizzle, custom option, stages, inner shape and cluster shape.
// Those numbers mean something else in another version.
absl::StatusOr<std::vector<std::string>> AlgorithmNames(
    const CublasLt& lt, std::span<const cublasLtMatmulAlgo_t> proposals);

// Returns the proposal that is named `wanted`, or else the first, with a
// warning if one was wanted. So no name can lead to a wrong result.
absl::StatusOr<cublasLtMatmulAlgo_t> ChooseAlgorithm(
    const CublasLt& lt, std::span<const cublasLtMatmulAlgo_t> proposals,
    std::string_view wanted);

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_KERNELS_CUDA_MATMUL_ALGORITHMS_H_

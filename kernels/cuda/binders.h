// What the .cu files offer the kernel library. ir/ops/ has each op's contract.

#ifndef SHARDWRIGHT_KERNELS_CUDA_BINDERS_H_
#define SHARDWRIGHT_KERNELS_CUDA_BINDERS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/base/status.h"
#include "shardwright/runtime/kernel.h"

namespace shardwright::cuda {

using Bound = absl::StatusOr<Kernel>;
using Binder = std::function<Bound(const KernelCall&)>;
using Binders = std::map<std::string, Binder>;  // By the op's name.

inline absl::Status CheckBlocks(int64_t blocks) {
  if (blocks <= INT32_MAX) return absl::OkStatus();
  return Invalid("the tensors need ", blocks,
                 " CUDA blocks, more than one launch can have; use a smaller "
                 "batch.micro");
}

// A kernel that runs `steps` in order.
inline Bound InSequence(std::vector<Bound> steps) {
  for (const Bound& step : steps) SW_RETURN_IF_ERROR(step.status());
  return Kernel([steps = std::move(steps)] {
    for (const Bound& step : steps) SW_RETURN_IF_ERROR((*step)());
    return absl::OkStatus();
  });
}

// What the binder of an op of kernels/parts/ returns for a call that its kernel
// does not take.
inline absl::Status LeaveToParts() {
  return absl::UnimplementedError("the fused kernel does not take this call");
}

void AddElementwiseKernels(Binders& binders);
void AddEmbeddingGradKernels(Binders& binders);
void AddGenerationKernels(Binders& binders);
void AddJoinedKernels(Binders& binders);
void AddLayoutKernels(Binders& binders);
void AddLookupKernels(Binders& binders);
void AddNormalizationKernels(Binders& binders);
absl::Status AddNormGradKernels(int gpu, Binders& binders);
void AddRecurrentKernels(Binders& binders);
void AddReductionKernels(Binders& binders);
void AddRotaryKernels(Binders& binders);
void AddRoutingKernels(Binders& binders);
void AddSoftmaxKernels(Binders& binders);
void AddUpdateKernels(Binders& binders);

// Adds `bias` to each row of `matrix`, whose rows are `pitch` elements apart.
Bound BindAddBias(Stream& stream, const Buffer& matrix, int64_t pitch,
                  const Buffer& bias);

// For attention or attention_grad, of any float type.
Bound BindAttentionFp32(const KernelCall& call);

// For any grouped matmul of fp32 factors.
Bound BindGroupedFp32(const KernelCall& call);

// The addresses travel as the kernel's argument, which has a fixed size.
inline constexpr int kMaxSummands = 64;

// KernelLibrary::Sum.
Bound BindSum(Stream& stream, DType dtype, void* to,
              std::span<const void* const> from, int64_t count);

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_KERNELS_CUDA_BINDERS_H_

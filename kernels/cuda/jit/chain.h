#ifndef SHARDWRIGHT_KERNELS_CUDA_JIT_CHAIN_H_
#define SHARDWRIGHT_KERNELS_CUDA_JIT_CHAIN_H_

#include "absl/status/status.h"
#include "shardwright/kernels/cuda/binders.h"

namespace shardwright::cuda {

// Adds `chain`, whose kernels are generated and compiled when they are bound.
absl::Status AddChainKernel(int gpu, Binders& binders);

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_KERNELS_CUDA_JIT_CHAIN_H_

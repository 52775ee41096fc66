#ifndef SHARDWRIGHT_KERNELS_CUDA_ATTENTION_H_
#define SHARDWRIGHT_KERNELS_CUDA_ATTENTION_H_

#include "absl/status/status.h"
#include "shardwright/kernels/cuda/binders.h"

namespace shardwright::cuda {

// Gives each attention and attention_grad the kernel that the catalog names for
// it on this GPU.
absl::Status AddAttentionKernels(int gpu, Binders& binders);

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_KERNELS_CUDA_ATTENTION_H_

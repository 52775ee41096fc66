#ifndef SHARDWRIGHT_KERNELS_CUDA_GROUPED_BINDER_H_
#define SHARDWRIGHT_KERNELS_CUDA_GROUPED_BINDER_H_

#include "absl/status/status.h"
#include "shardwright/kernels/cuda/binders.h"

namespace shardwright::cuda::grouped {

// Binds each grouped matmul to the kernel that kernels/catalog/ names for it.
absl::Status AddKernels(int gpu, Binders& binders);

}  // namespace shardwright::cuda::grouped

#endif  // SHARDWRIGHT_KERNELS_CUDA_GROUPED_BINDER_H_

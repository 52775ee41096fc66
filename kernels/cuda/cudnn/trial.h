#ifndef SHARDWRIGHT_KERNELS_CUDA_CUDNN_TRIAL_H_
#define SHARDWRIGHT_KERNELS_CUDA_CUDNN_TRIAL_H_

#include "absl/status/status.h"
#include "shardwright/ir/target.h"
#include "shardwright/kernels/cuda/binders.h"

namespace shardwright::cuda::cudnn {

// Runs attention and its gradient with both binders, on random numbers, and
// fails if a result differs by more than rounding explains. The case has the
// type, head size, mask and kind of layout of `call`, and few heads and
// positions. Its memory, a few MiB, is freed on return.
absl::Status CompareOnSmallCase(const KernelCall& call, int gpu,
                                const Target& target, const Binder& tried,
                                const Binder& trusted);

}  // namespace shardwright::cuda::cudnn

#endif  // SHARDWRIGHT_KERNELS_CUDA_CUDNN_TRIAL_H_

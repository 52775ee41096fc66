// The gated delta rule in chunks, for every type, size and alignment that its
// ops allow. In 16 bits its products run on tensor cores.

#ifndef SHARDWRIGHT_KERNELS_CUDA_DELTA_DELTA_H_
#define SHARDWRIGHT_KERNELS_CUDA_DELTA_DELTA_H_

#include "shardwright/kernels/cuda/binders.h"

namespace shardwright::cuda::delta {

// For delta_rule, and for delta_rule_grad.
Bound BindForward(const KernelCall& call);
Bound BindBackward(const KernelCall& call);

}  // namespace shardwright::cuda::delta

#endif  // SHARDWRIGHT_KERNELS_CUDA_DELTA_DELTA_H_

// Our grouped matmul on tensor cores, for 16-bit factors of any shape and
// alignment. Each result has one writer, so every run gives the same bits.

#ifndef SHARDWRIGHT_KERNELS_CUDA_GROUPED_MMA_H_
#define SHARDWRIGHT_KERNELS_CUDA_GROUPED_MMA_H_

#include "shardwright/kernels/cuda/binders.h"
#include "shardwright/kernels/cuda/grouped/problem.h"

namespace shardwright::cuda::grouped {

// It is one launch, whatever the number of groups.
Bound BindMma(Stream& stream, const Problem& problem);

}  // namespace shardwright::cuda::grouped

#endif  // SHARDWRIGHT_KERNELS_CUDA_GROUPED_MMA_H_

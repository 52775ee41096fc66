#ifndef SHARDWRIGHT_KERNELS_CUDA_CUTLASS_GROUPS_H_
#define SHARDWRIGHT_KERNELS_CUDA_CUTLASS_GROUPS_H_

#include <cstddef>
#include <span>

#include "shardwright/kernels/cuda/binders.h"
#include "shardwright/kernels/cuda/grouped/problem.h"

namespace shardwright::cuda::grouped {

// A kernel of ours that lists the groups from their offsets, and then
// CUTLASS's. The problem and the workspace are those for which kernels/catalog/
// names it.
Bound BindCutlass(Stream& stream, const Problem& problem,
                  std::span<std::byte> workspace);

}  // namespace shardwright::cuda::grouped

#endif  // SHARDWRIGHT_KERNELS_CUDA_CUTLASS_GROUPS_H_

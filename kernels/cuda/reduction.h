#ifndef SHARDWRIGHT_KERNELS_CUDA_REDUCTION_H_
#define SHARDWRIGHT_KERNELS_CUDA_REDUCTION_H_

#include <cstdint>
#include <span>

#include "shardwright/kernels/cuda/binders.h"

namespace shardwright::cuda {

// The second launch of a kernel that has summed runs of rows. `parts` is
// [results, count, width], for up to three f32 results of that width.
Bound BindAddParts(Stream& stream, const float* parts, int64_t count,
                   std::span<const Buffer> results);

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_KERNELS_CUDA_REDUCTION_H_

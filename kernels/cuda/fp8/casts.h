#ifndef SHARDWRIGHT_KERNELS_CUDA_FP8_CASTS_H_
#define SHARDWRIGHT_KERNELS_CUDA_FP8_CASTS_H_

#include "shardwright/kernels/cuda/binders.h"

namespace shardwright::cuda {

// Adds fp8_scale, to_fp8 and transpose_fp8. A GPU without fp8 cannot bind them.
void AddFp8CastKernels(Binders& binders);

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_KERNELS_CUDA_FP8_CASTS_H_

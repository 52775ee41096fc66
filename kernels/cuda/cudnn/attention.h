#ifndef SHARDWRIGHT_KERNELS_CUDA_CUDNN_ATTENTION_H_
#define SHARDWRIGHT_KERNELS_CUDA_CUDNN_ATTENTION_H_

#include "shardwright/kernels/cuda/binders.h"
#include "shardwright/kernels/cuda/cudnn/planner.h"

namespace shardwright::cuda {

// Gives cuDNN the attention calls that have the attribute `cudnn`. Where it is
// missing, has no plan or fails its trial, the kernels that `binders` has now
// take the call, with a warning.
void AddCudnnAttention(int gpu, Binders& binders);

// What cuDNN is asked for an attention or attention_grad.
cudnn::Problem CudnnProblemOf(const KernelCall& call);

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_KERNELS_CUDA_CUDNN_ATTENTION_H_

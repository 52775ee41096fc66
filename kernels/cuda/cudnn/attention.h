#ifndef SHARDWRIGHT_KERNELS_CUDA_CUDNN_ATTENTION_H_
#define SHARDWRIGHT_KERNELS_CUDA_CUDNN_ATTENTION_H_

#include "shardwright/ir/target.h"
#include "shardwright/kernels/cuda/binders.h"

namespace shardwright::cuda::cudnn {

// Binds attention and attention_grad to cuDNN, which it opens at the first
// call. Where cuDNN is missing, is too old, has no plan or fails its trial, our
// flash attention takes the call, with a warning.
Binder MakeBinder(int gpu, const Target& target);

}  // namespace shardwright::cuda::cudnn

#endif  // SHARDWRIGHT_KERNELS_CUDA_CUDNN_ATTENTION_H_

// An attention call in cuDNN's terms.

#ifndef SHARDWRIGHT_KERNELS_CUDA_CUDNN_PROBLEM_H_
#define SHARDWRIGHT_KERNELS_CUDA_CUDNN_PROBLEM_H_

#include "shardwright/kernels/cuda/cudnn/planner.h"
#include "shardwright/runtime/kernel.h"

namespace shardwright::cuda::cudnn {

// For attention or attention_grad.
Problem ProblemOf(const KernelCall& call);
Addresses AddressesOf(const KernelCall& call);

}  // namespace shardwright::cuda::cudnn

#endif  // SHARDWRIGHT_KERNELS_CUDA_CUDNN_PROBLEM_H_

// The kernels that put packed rows in the form that cuDNN takes. They work on
// the catalog::RaggedLayout at the front of an attention call's workspace.

#ifndef SHARDWRIGHT_KERNELS_CUDA_RAGGED_H_
#define SHARDWRIGHT_KERNELS_CUDA_RAGGED_H_

#include "shardwright/kernels/attention_heads.h"
#include "shardwright/kernels/catalog/attention_workspace.h"
#include "shardwright/kernels/cuda/binders.h"

namespace shardwright::cuda {

inline catalog::RaggedLayout RaggedLayoutOf(const KernelCall& call) {
  const TensorType q = Qkv::Operands(call).q.type;
  return {q.dim(0), q.dim(1), q.dim(2)};
}

// Lists the long samples. A row gives none unless its positions count up from 0
// in each sample, as only then do its samples not see one another.
Bound BindListSamples(const KernelCall& call);

// Copies the lse of the listed samples from cuDNN's order for attention, and to
// that order for attention_grad.
Bound BindCopyStats(const KernelCall& call);

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_KERNELS_CUDA_RAGGED_H_

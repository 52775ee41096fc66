// Our flash attention: 16-bit attention on tensor cores, for every mask, head
// size and alignment that the ops allow. Each result has one writer, so every
// run gives the same bits.

#ifndef SHARDWRIGHT_KERNELS_CUDA_FLASH_FLASH_H_
#define SHARDWRIGHT_KERNELS_CUDA_FLASH_FLASH_H_

#include <cstdint>

#include "shardwright/kernels/cuda/binders.h"

namespace shardwright::cuda::flash {

// `skipped` is null, or has a byte in device memory for each position of each
// row. Where that is not 0, the position's results are left as they are. Those
// must be whole samples, which no other query sees.
Bound BindForward(const KernelCall& call, const uint8_t* skipped);
Bound BindBackward(const KernelCall& call, const uint8_t* skipped);

// For attention or attention_grad.
inline Bound Bind(const KernelCall& call, const uint8_t* skipped = nullptr) {
  return call.op == "attention" ? BindForward(call, skipped)
                                : BindBackward(call, skipped);
}

}  // namespace shardwright::cuda::flash

#endif  // SHARDWRIGHT_KERNELS_CUDA_FLASH_FLASH_H_

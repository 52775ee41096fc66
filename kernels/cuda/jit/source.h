#ifndef SHARDWRIGHT_KERNELS_CUDA_JIT_SOURCE_H_
#define SHARDWRIGHT_KERNELS_CUDA_JIT_SOURCE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "shardwright/ir/chain.h"
#include "shardwright/ir/type.h"

namespace shardwright::cuda::jit {

inline constexpr const char* kKernelName = "shardwright_chain";

// The CUDA source of a kernel that takes jit::Arguments, and runs `chain` on
// `count` elements. It depends on the sizes only through which operands are
// broadcast, and whether each thread has all its elements. `aligned` says that
// the results and the other operands begin on multiples of 16 bytes.
std::string SourceOf(const Chain& chain,
                     const std::vector<TensorType>& operands, int64_t count,
                     bool aligned = true);

}  // namespace shardwright::cuda::jit

#endif  // SHARDWRIGHT_KERNELS_CUDA_JIT_SOURCE_H_

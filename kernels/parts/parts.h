// Some fused ops exist only to save a GPU a pass over memory, or a launch. A
// back end that has no kernel for such a call runs the ops that it joins.

#ifndef SHARDWRIGHT_KERNELS_PARTS_PARTS_H_
#define SHARDWRIGHT_KERNELS_PARTS_PARTS_H_

#include <array>
#include <vector>

#include "shardwright/runtime/kernel.h"

namespace shardwright {

inline constexpr std::array kOpsWithParts = {"gelu_grad_sum", "norm_grad_sums",
                                             "rope_pair"};

// The calls that do the work of `call` when they run in order, even if its
// first result lies over an operand. They share its workspace. Any other op
// than those above has none.
std::vector<KernelCall> PartsOf(const KernelCall& call);

}  // namespace shardwright

#endif  // SHARDWRIGHT_KERNELS_PARTS_PARTS_H_

// The passes that run matmuls in fp8. Before them, such a matmul is a 16-bit
// one whose attributes name its operands' formats (ir/matmul_form.h). So
// autograd, the fusions, recomputation and slicing treat it like any other.

#ifndef SHARDWRIGHT_PASSES_FP8_FP8_H_
#define SHARDWRIGHT_PASSES_FP8_FP8_H_

#include "shardwright/passes/pass.h"

namespace shardwright {

// Replaces each such matmul with casts and a matmul_fp8. One kernel writes all
// the layouts of a tensor that matmuls need, so the backward pass saves an
// activation in fp8. A weight is cast once in the forward pass, and once more
// in the backward pass.
Pass CastToFp8();

// The next two are optional, and on the CPU leave every bit alone.

// Has the casts compute SwiGLU, and its gradients, where only they would read
// the result. The 16-bit values then never reach memory.
Pass FuseFp8Casts();

// Finds each weight's scale once a step, and casts a sharded weight before it
// is gathered, which halves the traffic. The ranks take the largest of their
// shards' scales, which is the whole weight's. A weight that is offloaded or
// packed travels as it is stored.
Pass GatherInFp8();

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_FP8_FP8_H_

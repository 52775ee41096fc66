// How a profile's tuned kernels are matched to the calls of a step.

#ifndef SHARDWRIGHT_PASSES_TUNING_H_
#define SHARDWRIGHT_PASSES_TUNING_H_

#include <string>

#include "shardwright/ir/op.h"

namespace shardwright {

// Whether a profile may hold a time for the call. That is so for matmuls and
// attention, unless the time depends on the operands' values, as it does for
// packed rows and for groups of experts.
bool IsTunable(const OpDef& op, const Signature& signature);

// Names a call by all that its time depends on, except its kernel:
//   matmul bf16[64,32] bf16[16,32] -> bf16[64,16] transpose_b
std::string CallName(const OpDef& op, const Signature& signature);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_TUNING_H_

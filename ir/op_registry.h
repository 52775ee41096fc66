#ifndef SHARDWRIGHT_IR_OP_REGISTRY_H_
#define SHARDWRIGHT_IR_OP_REGISTRY_H_

#include "absl/status/status.h"
#include "shardwright/ir/op.h"

namespace shardwright {

// Makes an op known to FindOp, for the life of the process. AllOps lists the
// built-in ones alone. Thread-safe.
absl::Status AddOp(OpDef op);

// Whether it was added, and is not built in.
bool IsCustom(const OpDef& op);

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_OP_REGISTRY_H_

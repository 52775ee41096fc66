#ifndef SHARDWRIGHT_IR_VERIFIER_H_
#define SHARDWRIGHT_IR_VERIFIER_H_

#include "absl/status/status.h"
#include "shardwright/ir/graph.h"

namespace shardwright {

// Checks that:
// - operands are defined before they are used;
// - attributes and result types are what the ops' definitions give;
// - nothing reads a value, or a view of it, once it has been overwritten;
// - sections are in order, and a middle section comes with a last one;
// - the middle section can run any number of times, none included: what leaves
//   it is an in-place update, or a carry, of something that entered it.
absl::Status VerifyGraph(const Graph& graph);

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_VERIFIER_H_

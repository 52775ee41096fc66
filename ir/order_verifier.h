#ifndef SHARDWRIGHT_IR_ORDER_VERIFIER_H_
#define SHARDWRIGHT_IR_ORDER_VERIFIER_H_

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "shardwright/ir/mesh.h"
#include "shardwright/ir/program.h"

namespace shardwright {

// Shows that the ranks' collectives cannot deadlock, however their groups
// overlap, and that each fits the size of its group.
//
// It assumes the worst of a communicator: that a rank does nothing more until
// its oldest collective has ended, and that a collective ends only once it is
// the oldest of every member. An instruction waits only for earlier launches,
// so streams and events can add no cycle to that order.
//
// It follows the ranks whose coordinates are all 0 or 1. Those meet in every
// combination of groups that the mesh has.
absl::Status VerifyCollectiveOrder(
    const Mesh& mesh, absl::FunctionRef<const Program&(int rank)> program_of);

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_ORDER_VERIFIER_H_

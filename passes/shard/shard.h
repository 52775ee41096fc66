// The passes that turn parameters and gradients into one rank's state, its
// collectives and its update.

#ifndef SHARDWRIGHT_PASSES_SHARD_SHARD_H_
#define SHARDWRIGHT_PASSES_SHARD_SHARD_H_

#include "shardwright/passes/pass.h"

namespace shardwright {

// Turns parameters into state, and gathers each sharded one just before it is
// used, as often as its residency demands. A weight that has no gradient and is
// read only in 16 bits is stored in that type, with no master. A master that is
// to be stored in bf16 is read through one cast, which NarrowState removes.
Pass ShardWeights();

// Sums gradients and outputs over micro-steps and ranks. It leaves one
// `gradient` node for each parameter, shaped like that parameter's state. With
// a narrow reduce type, only the sum over ranks is narrow.
Pass ReduceGradients();

// Replaces the `gradient` nodes with the global norm, the clipping factor, the
// decision to skip and the optimizer's ops. A parameter with anything offloaded
// gets a `gradient_of` node. Under a MatrixRule, a `direction_of` node then
// ends the first half of its update, and another `gradient_of` begins the
// second.
Pass ApplyOptimizer();

// Stores masters and the optimizer's slots in bf16 where the context asks for
// it, and has the update round them stochastically. An op that can do so itself
// takes them as they are. Any other works on fp32 copies, which are rounded
// back, so an optimizer need not know.
Pass NarrowState();

// Moves a narrowing cast ahead of the gather that feeds it, halving the
// traffic.
Pass CastBeforeGather();

// Replaces the casts of a master with a working copy that the update refreshes.
Pass KeepWorkingCopies();

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_SHARD_SHARD_H_

// The passes, in the order of the default pipeline. It takes the forward graph
// of one micro-batch, in fp32 and on whole weights, and gives one rank's graph
// of a whole optimizer step. The rest are in fusion/fusion.h and
// offload/offload.h.

#ifndef SHARDWRIGHT_PASSES_PASSES_H_
#define SHARDWRIGHT_PASSES_PASSES_H_

#include "shardwright/passes/pass.h"

namespace shardwright {

// Casts operands to the type that each op's definition asks for. Parameters
// stay fp32, and get a cast for each use, so their gradients add up in fp32.
// For a module that `keep_float32` names, the compute type is fp32.
Pass MixPrecision();

// Appends the backward graph of the loss, with a `gradient` node for each
// trainable parameter that the loss depends on, as early as it is complete.
Pass Autograd();

// Removes casts that change nothing. A gradient that is rounded only to be
// widened again is produced in fp32 instead.
Pass FoldCasts();

// Removes nodes whose results nothing needs.
Pass RemoveDeadCode();

// Makes activations again in the backward pass, as each block's mode says.
Pass Recompute();

// Lays the graph out as the first, middle and last micro-step, or as many of
// those as the step has.
Pass Unroll();

// Turns parameters into state, and gathers each sharded one just before it is
// used, as often as its residency demands.
Pass ShardWeights();

// Sums gradients and outputs over micro-steps and ranks. It leaves one
// `gradient` node for each parameter, shaped like that parameter's state. With
// a narrow reduce type, only the sum over ranks is narrow.
Pass ReduceGradients();

// Replaces the `gradient` nodes with the global norm, the clipping factor, the
// decision to skip and the optimizer's ops. A parameter with anything offloaded
// gets a `gradient_of` node.
Pass ApplyOptimizer();

// Moves a narrowing cast ahead of the gather that feeds it, halving the
// traffic.
Pass CastBeforeGather();

// Replaces the casts of a master with a working copy that the update refreshes.
Pass KeepWorkingCopies();

// Launches neighbouring gathers, and neighbouring reductions, as groups of up
// to their caps.
Pass BucketCollectives();

// Starts each gather early enough to meet its first reader, across forward and
// backward and across micro-steps, as far as the gather window allows.
Pass PrefetchGathers();

// Holds each reduction's buffers until it has ended, into the next micro-step
// if need be, so that the computation does not wait to reuse them.
Pass OverlapReductions();

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_PASSES_H_

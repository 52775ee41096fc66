// The passes that work on one micro-batch and on whole weights, and then lay
// out the micro-steps.

#ifndef SHARDWRIGHT_PASSES_REWRITE_REWRITE_H_
#define SHARDWRIGHT_PASSES_REWRITE_REWRITE_H_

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

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_REWRITE_REWRITE_H_

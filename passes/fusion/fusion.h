// The passes that turn several kernels into one. All are optional.

#ifndef SHARDWRIGHT_PASSES_FUSION_FUSION_H_
#define SHARDWRIGHT_PASSES_FUSION_FUSION_H_

#include <cstdint>
#include <optional>

#include "shardwright/passes/pass.h"

namespace shardwright {

// The next four passes run before autograd.

// For a CUDA target, joins the projections q, k and v of an attention, and the
// two of a gated MLP, as ir/joined.h describes. It leaves those whose results
// would have to be copied apart again, as for a norm of q or for an adapter.
Pass JoinProjections();

// Lets attention read q, k and v where one projection left them, if they are
// slices of it, and write their gradients as one tensor.
Pass JoinAttentionHeads();

// For a CUDA target, these two give 16-bit attention to our kernel on tensor
// cores, and then to cuDNN where that is faster still.
Pass FlashAttention();
Pass CudnnAttention();

// The next six run after autograd. They change the order of sums, or where
// sums are rounded, and so come before the plan.

// Moves the addition of a bias into the matmul that precedes it.
Pass FuseBiases();

// Runs an output head, its cross-entropy and their gradients on a few rows at a
// time, so that the logits of only one chunk exist at once. On CUDA it pads an
// awkward number of classes. `rows` replaces the target's size of a chunk.
Pass ChunkLoss(std::optional<int64_t> rows = std::nullopt);

// Makes one node of the matmuls of a block's weights that share an input.
Pass MergeMatmuls();

// For a Hopper target, gives the experts' matmuls to CUTLASS where that is
// expected to be faster than our kernel.
Pass CutlassExperts();

// For a CUDA target, has the experts' matmuls gather their rows from the tokens
// and add up their input's gradient, and makes one op of a combine's gradient.
Pass FuseRouting();

// Lets an op add its result to an earlier tensor itself: a residual, or the
// other parts of a gradient.
Pass FuseAdditions();

// On the CPU, the next six leave every bit alone.

// Where backward saves an elementwise result only for other elementwise ops,
// and saves its operands too, has it made again instead.
Pass RecomputeElementwise();

// Moves an elementwise op up to the one that feeds it alone, past the ops that
// would keep the two out of one chain.
Pass HoistElementwise();

// Turns connected elementwise ops into `chain` nodes.
Pass FuseElementwise();

// These two follow `recompute`, so as not to narrow its choices.

// Moves an activation into the matmul that feeds it.
Pass FuseActivations();

// Joins an addition to the norm that reads it.
Pass FuseNorms();

// Has the optimizer's op write the working copy too.
Pass FuseUpdate();

// These two are for a CUDA target. They follow `slice_sequence`, which need not
// know their ops.

// Has the gradient of a norm or of GELU sum the rows that it reads or writes,
// for the gradients of a norm's weight and of biases. The order of those sums
// changes.
Pass FuseSums();

// Makes one node of the rotations of q and k.
Pass FuseRotations();

// This one follows the plan, and may change a rounding.

// Lets an op add its result to an accumulator itself, with no temporary.
Pass FuseAccumulation();

// For a CUDA target, makes one node of the gradients of neighbouring experts'
// weights. It follows the pass above, and changes no bit.
Pass MergeExpertGradients();

// These two follow it.

// Makes one node of the weight gradients of a joined projection, as far as the
// plan treats them alike.
Pass MergeWeightGradients();

// Pads a head's weight once a step where it stays on the device, in place of
// once for each micro-step.
Pass KeepPaddedWeights();

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_FUSION_FUSION_H_

#ifndef SHARDWRIGHT_PASSES_SLICE_SLICE_H_
#define SHARDWRIGHT_PASSES_SLICE_SLICE_H_

#include "shardwright/ir/graph.h"
#include "shardwright/ir/target.h"
#include "shardwright/passes/pass.h"

namespace shardwright {

// Runs the token-wise parts of a block, such as its MLP, on one slice of the
// sequence after another, so that their wide tensors never exist whole. The
// plan says which blocks, and in how many slices. Only the order of the sums
// over tokens changes.
Pass SliceSequence();

// The number of slices that suits a micro-step on this device. It is 1 if the
// micro-batch is too short to be worth slicing.
int SlicesFor(const Graph& graph, DeviceKind device);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_SLICE_SLICE_H_

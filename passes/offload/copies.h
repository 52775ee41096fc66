// What the offload passes share. Each function that emits nodes gives them the
// builder's metadata.

#ifndef SHARDWRIGHT_PASSES_OFFLOAD_COPIES_H_
#define SHARDWRIGHT_PASSES_OFFLOAD_COPIES_H_

#include "shardwright/ir/graph.h"
#include "shardwright/ir/op.h"
#include "shardwright/ir/tensor.h"

namespace shardwright {

// Emits a copy of `x` from the tier route.from to route.to.
Tensor Move(Tensor x, Route route);

// Writes `x` over `target`, and returns the target's new value.
Tensor Store(Tensor target, Tensor x, Route route);

// `value` is a view of some tensor, perhaps through other views. Applies those
// same views to `root`.
Tensor ViewAs(const Graph& graph, ValueId value, Tensor root);

// The operand whose memory a value shares as a view or an update in place, or
// kNoValue.
ValueId Underlying(const Graph& graph, ValueId value);

// Returns the tier of the state that a value is a part of, or the device if it
// is no part of any.
Tier HomeOf(const Graph& graph, ValueId value);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_OFFLOAD_COPIES_H_

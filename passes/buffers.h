#ifndef SHARDWRIGHT_PASSES_BUFFERS_H_
#define SHARDWRIGHT_PASSES_BUFFERS_H_

#include "absl/status/statusor.h"
#include "shardwright/ir/graph.h"
#include "shardwright/ir/program.h"
#include "shardwright/ir/state.h"
#include "shardwright/ir/target.h"

namespace shardwright {

// Gives the graph's `state` nodes their places, in order.
StateLayout LayOutState(const Graph& graph);

// Turns a verified, lowered graph into a program with no waits yet. Values and
// workspaces share scratch memory wherever their lifetimes in launch order
// allow, and an op works in place wherever its definition does. With `poison`,
// each buffer is filled with NaN when its life ends.
absl::StatusOr<Program> AssignBuffers(const Graph& graph,
                                      const StateLayout& state,
                                      const Target& target,
                                      bool poison = false);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_BUFFERS_H_

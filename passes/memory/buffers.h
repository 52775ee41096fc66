#ifndef SHARDWRIGHT_PASSES_MEMORY_BUFFERS_H_
#define SHARDWRIGHT_PASSES_MEMORY_BUFFERS_H_

#include "absl/status/statusor.h"
#include "shardwright/ir/graph.h"
#include "shardwright/ir/program.h"
#include "shardwright/ir/state.h"
#include "shardwright/passes/memory/liveness.h"

namespace shardwright {

// Gives the graph's `state` nodes their places, in order, except that
// neighbours (passes/memory/neighbours.h) lie together.
StateLayout LayOutState(const Graph& graph);

// Turns a verified, lowered graph into a program with no waits yet. Buffers
// share scratch memory wherever their lifetimes in launch order allow. With
// `poison`, each is filled with NaN when its life ends.
absl::StatusOr<Program> AssignBuffers(const Graph& graph,
                                      const Liveness& liveness,
                                      const StateLayout& state,
                                      bool poison = false);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_MEMORY_BUFFERS_H_

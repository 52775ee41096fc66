// The tensors that should follow each other in memory with no gap: the weights
// of a joined projection, its biases and its weight gradients. That saves
// launches and traffic, and is never needed for a right result.

#ifndef SHARDWRIGHT_PASSES_MEMORY_NEIGHBOURS_H_
#define SHARDWRIGHT_PASSES_MEMORY_NEIGHBOURS_H_

#include <vector>

#include "shardwright/ir/graph.h"
#include "shardwright/passes/memory/liveness.h"

namespace shardwright {

// Each of these returns runs of two or more, in their order in memory, and has
// nothing in two runs.

// The values of `state` nodes on the device.
std::vector<std::vector<ValueId>> NeighbouringState(const Graph& graph);

// Scratch buffers, such as gathered or fetched weights, and accumulators.
std::vector<std::vector<int>> NeighbouringBuffers(const Graph& graph,
                                                  const Liveness& liveness);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_MEMORY_NEIGHBOURS_H_

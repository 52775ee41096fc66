#ifndef SHARDWRIGHT_PASSES_MEMORY_WINDOWS_H_
#define SHARDWRIGHT_PASSES_MEMORY_WINDOWS_H_

#include <cstdint>

#include "shardwright/ir/graph.h"
#include "shardwright/passes/costs.h"
#include "shardwright/passes/memory/liveness.h"

namespace shardwright {

// Makes room for copies between tiers to overlap the computation.
//
// A copy on a stream of its own waits for its data and its memory, and not for
// its place in the launch order. So no node has to move. It is enough to keep
// others out of a copy's destination from the time that it must start to meet
// its deadline, and out of its source until it has ended. That works across the
// ends of the loop too, and the derived waits make it safe whatever the costs
// really are.
//
// A stream gets ahead or behind by one batch of copies and `window` bytes at
// most. A window of 0 changes nothing.
void OpenWindows(const Graph& graph, const CostModel& costs, int64_t window,
                 Liveness& liveness);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_MEMORY_WINDOWS_H_

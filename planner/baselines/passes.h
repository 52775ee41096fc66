// The passes of the two baselines: our reimplementations of how DeepSpeed
// schedules ZeRO, eagerly and with DeepCompile. They run on the same kernels
// and executor as the default pipeline, so a comparison shows scheduling alone.

#ifndef SHARDWRIGHT_PLANNER_BASELINES_PASSES_H_
#define SHARDWRIGHT_PLANNER_BASELINES_PASSES_H_

#include "shardwright/passes/pass.h"

namespace shardwright {

// Both.

// Adds gradients to a bucket until the next would overflow `reduce_bucket`.
Pass FillReduceBuckets();

// Keeps two reductions in flight, and waits for all of them at the end of each
// backward pass.
Pass AlternateReduceBuckets();

// Eager.

// Gathers each module's weights in one call. Where every weight stays, as at
// stages 1 and 2, it gathers them all between two steps, overlapping nothing.
Pass GatherByModule();

// On entering a module, starts the next ones' gathers, up to `gather_window`
// and at least one, within the micro-step.
Pass PrefetchInOrder();

// DeepCompile.

// Joins two neighbouring gathers when that takes under 1.2 times as long as the
// longer of them, up to 1 GB.
Pass FuseGathers();

// Moves gathers as early in their forward or backward pass as `arena_limit` and
// 4 GB in flight allow.
Pass PrefetchIntoFreeMemory();

// DeepCompile's offload of optimizer state, in place of StreamUpdate's. The
// state leaves as each forward pass begins and returns during each backward
// pass, as far as `swap_limit` demands, and is whole on the device for the
// update.
Pass SwapOptimizerState();

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLANNER_BASELINES_PASSES_H_

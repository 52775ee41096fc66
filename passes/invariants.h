// What holds after each stage of the default pipeline, beyond what VerifyGraph
// checks. The later stages rely on it.

#ifndef SHARDWRIGHT_PASSES_INVARIANTS_H_
#define SHARDWRIGHT_PASSES_INVARIANTS_H_

#include "absl/status/status.h"
#include "shardwright/passes/pass.h"

namespace shardwright::invariants {

// Each parameter has at most one gradient, which is fp32 and of its size.
absl::Status CheckGradients(const Graph& graph, const PassContext& context);

// CheckGradients still holds, and the graph is one micro-step with no state,
// which `unroll` can repeat.
absl::Status CheckOneMicroStep(const Graph& graph, const PassContext& context);

// No whole parameter or gradient is left, and each state tensor has the size
// that its decision implies.
absl::Status CheckShards(const Graph& graph, const PassContext& context);

// Each gathered weight has a reader, so no traffic is wasted.
absl::Status CheckGathersAreRead(const Graph& graph,
                                 const PassContext& context);

// Kernels and collectives on the device read only state that lies there.
absl::Status CheckTiers(const Graph& graph, const PassContext& context);

}  // namespace shardwright::invariants

#endif  // SHARDWRIGHT_PASSES_INVARIANTS_H_

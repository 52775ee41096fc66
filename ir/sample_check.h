#ifndef SHARDWRIGHT_IR_SAMPLE_CHECK_H_
#define SHARDWRIGHT_IR_SAMPLE_CHECK_H_

#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "shardwright/ir/graph.h"

namespace shardwright {

// Refuses a forward graph in which one of `results` mixes the samples of a
// micro-batch, or does not have them in order along axis 0. The error names the
// line of the op that did it. `inputs` have `samples` samples along axis 0.
//
// It follows the ops' axis rules. A registered op whose result is shaped like
// its first operand is taken to leave the samples where they are. Past any
// other op with no rule it loses sight of them, and refuses nothing on a guess.
absl::Status CheckSamplesStayApart(const Graph& graph, int64_t samples,
                                   std::span<const ValueId> inputs,
                                   std::span<const ValueId> results);

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_SAMPLE_CHECK_H_

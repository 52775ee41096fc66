// The passes that turn a chunk's forward graph into a step of generation. They
// work on the traced graph, so no network has to know of them.

#ifndef SHARDWRIGHT_ENGINE_GENERATION_PASSES_H_
#define SHARDWRIGHT_ENGINE_GENERATION_PASSES_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/ir/graph.h"
#include "shardwright/passes/pipeline.h"

namespace shardwright::generate {

// The weights that are stored in 16 bits although the network computes in fp32,
// by name. Their values fit exactly, so it changes no result.
using NarrowWeights = std::map<std::string, DType, std::less<>>;

// The weights that may be among those: the ones that are only multiplied by or
// looked up in.
std::vector<std::string> FindNarrowable(const Graph& chunk);

// The default pipeline, with two more passes:
//
// - stream_weights makes a `matvec` of each matmul of few rows, and has the
//   readers of `narrow` weights widen them.
// - use_caches, of caches.h, makes room for `rows` texts of `context` tokens.
absl::StatusOr<Pipeline> GenerationPipeline(int64_t rows, int64_t context,
                                            NarrowWeights narrow);

}  // namespace shardwright::generate

#endif  // SHARDWRIGHT_ENGINE_GENERATION_PASSES_H_

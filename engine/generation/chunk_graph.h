// The forward graph of one chunk: a run of tokens that may come from several
// texts, each with its own position.

#ifndef SHARDWRIGHT_ENGINE_GENERATION_CHUNK_GRAPH_H_
#define SHARDWRIGHT_ENGINE_GENERATION_CHUNK_GRAPH_H_

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "shardwright/engine/generation/options.h"
#include "shardwright/ir/graph.h"

namespace shardwright::generate {

// The inputs beside the network's kTokens and kPositions, and the output.

// The row of the cache that each token belongs to, or -1 if it fills a gap.
inline constexpr std::string_view kRowsInput = "$rows";
// The places in the chunk of the tokens whose successors are scored.
inline constexpr std::string_view kScoredInput = "$scored";
// f32[scored, vocabulary]
inline constexpr std::string_view kScoresOutput = "scores";

// Whether it is an op that gets a cache: attention, or a recurrent op. Its last
// operand is then the positions.
bool ReadsEarlierTokens(const Node& node);

// Traces the network on one packed row of `tokens` tokens.
absl::StatusOr<Graph> TraceChunk(const NetworkFactory& build, int64_t tokens,
                                 int64_t scored);

// Fails, naming the op, unless a token depends on the others only through
// the packed forms of those ops, and on its place only through its position.
// Any other network would need more than their caches from its earlier chunks.
absl::Status CheckCacheable(const NetworkFactory& build);

// The rows of the shortest table that an input is looked up in, or the largest
// i32 if there is none.
int64_t IndexLimit(const Graph& chunk, std::string_view input);

}  // namespace shardwright::generate

#endif  // SHARDWRIGHT_ENGINE_GENERATION_CHUNK_GRAPH_H_

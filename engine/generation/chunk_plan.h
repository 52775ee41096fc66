#ifndef SHARDWRIGHT_ENGINE_GENERATION_CHUNK_PLAN_H_
#define SHARDWRIGHT_ENGINE_GENERATION_CHUNK_PLAN_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/engine/generation/options.h"
#include "shardwright/engine/generation/passes.h"
#include "shardwright/engine/run_setup.h"
#include "shardwright/engine/training_plan.h"
#include "shardwright/ir/program.h"

namespace shardwright::generate {

// What runs chunks of one size.
struct ChunkProgram {
  int64_t tokens = 0;
  int64_t least_tokens = 0;  // With fewer to read, a smaller chunk is faster.
  Graph graph;               // As it was traced.
  Program program;
};

// Traces the chunks of a generator, from the smallest, which has a token for
// each text, to the largest, which reads prompts.
absl::StatusOr<std::vector<ChunkProgram>> TraceChunks(
    const NetworkFactory& build, const GeneratorOptions& options,
    DeviceKind device);

// Compiles the programs over one state, and returns what Weights needs to fill
// it. Weights that a GPU has no room for stay on the host, and are fetched for
// each chunk. What cannot fit is kResourceExhausted.
absl::StatusOr<TrainingPlan> PlanChunks(const RunSetup& setup,
                                        const GeneratorOptions& options,
                                        const NarrowWeights& narrow,
                                        std::vector<ChunkProgram>& chunks);

}  // namespace shardwright::generate

#endif  // SHARDWRIGHT_ENGINE_GENERATION_CHUNK_PLAN_H_

#ifndef SHARDWRIGHT_PASSES_COMPILER_H_
#define SHARDWRIGHT_PASSES_COMPILER_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/ir/graph.h"
#include "shardwright/ir/program.h"
#include "shardwright/ir/state.h"
#include "shardwright/passes/memory/liveness.h"
#include "shardwright/passes/pass.h"
#include "shardwright/passes/pipeline.h"

namespace shardwright {

struct CompileOptions {
  // A folder to write the graph to after each pass, and then the program.
  std::string dump;
  bool poison = false;
  // A trial plan is only priced and will not run, so the verifiers are skipped.
  bool trial = false;
};

struct CompiledStep {
  Program program;
  StateLayout state;
  // Each tier's scratch in use at its fullest.
  PerTier<BytesByPurpose> peak;
  // The device's scratch in use at each instruction that is not a poison. It is
  // empty in a trial.
  std::vector<BytesByPurpose> scratch;
  // The time of each pass, and then of buffer assignment, event derivation and
  // verification.
  std::vector<PassTime> times;
};

// Takes a forward graph through the pipeline, buffer assignment, event
// derivation and the race verifier.
absl::StatusOr<CompiledStep> CompileStep(Graph graph, const Pipeline& pipeline,
                                         const PassContext& context,
                                         const CompileOptions& options = {});

// What a rank allocates to run a training program and its evaluation: the
// arenas, and on the host their inputs and outputs and the disk's buffers.
TierBytes MemoryOf(const Program& program, int64_t micro_steps);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_COMPILER_H_

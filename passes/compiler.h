#ifndef SHARDWRIGHT_PASSES_COMPILER_H_
#define SHARDWRIGHT_PASSES_COMPILER_H_

#include <string>

#include "absl/status/statusor.h"
#include "shardwright/ir/graph.h"
#include "shardwright/ir/program.h"
#include "shardwright/ir/state.h"
#include "shardwright/passes/pass.h"
#include "shardwright/passes/pipeline.h"

namespace shardwright {

struct CompileOptions {
  // A folder to write the graph to after each pass, and then the program.
  std::string dump;
  bool poison = false;
};

struct CompiledStep {
  Program program;
  StateLayout state;
};

// Takes a forward graph through the pipeline, buffer assignment, event
// derivation and the race verifier.
absl::StatusOr<CompiledStep> CompileStep(Graph graph, const Pipeline& pipeline,
                                         const PassContext& context,
                                         const CompileOptions& options = {});

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_COMPILER_H_

#include "shardwright/tests/engine/slicing.h"

#include <algorithm>
#include <string>

#include "shardwright/base/status.h"
#include "shardwright/passes/pipeline.h"
#include "shardwright/passes/slice/slice.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::testing {
namespace {

int64_t CountMatmuls(const Graph& graph, Phase phase) {
  return std::ranges::count_if(graph.nodes(), [&](const Node& node) {
    return node.Is(OpCode::kMatmul) && node.metadata.phase == phase;
  });
}

absl::StatusOr<bool> SliceInThree(Graph& graph, PassContext context) {
  const Graph whole = graph;
  context.decisions.SetSlices(3);
  SW_ASSIGN_OR_RETURN(const bool changed, SliceSequence().run(graph, context));
  if (context.optimizer == nullptr) return changed;
  for (const Phase phase : {Phase::kForward, Phase::kBackward}) {
    if (CountMatmuls(graph, phase) == CountMatmuls(whole, phase))
      return Internal("nothing of the ", Name(phase), " pass was sliced");
  }
  return changed;
}

std::string RegisterSlicing() {
  Pipeline pipeline = Pipeline::Default();
  Pass pass = SliceSequence();
  pass.run = SliceInThree;
  Must(pipeline.Replace(pass.name, pass));
  Must(RegisterPipeline("sliced", pipeline));
  return "sliced";
}

}  // namespace

EngineOptions Sliced(EngineOptions options) {
  static const std::string name = RegisterSlicing();
  options.compile.pipeline = name;
  options.recompute = EngineOptions::Recompute::kFull;
  return options;
}

}  // namespace shardwright::testing

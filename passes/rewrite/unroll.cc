#include "shardwright/passes/rewrite/rewrite.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright {
namespace {

absl::StatusOr<bool> RunUnroll(Graph& graph, const PassContext& context) {
  if (context.micro_steps == 1) return false;
  Rewriter rewriter(graph);
  for (const Section section :
       {Section::kFirst, Section::kMiddle, Section::kLast}) {
    if (section == Section::kMiddle && context.micro_steps == 2) continue;
    for (Node node : graph.nodes()) {
      if (node.Is(OpCode::kParameter) && section != Section::kFirst) continue;
      node.metadata.section = section;
      rewriter.Copy(node);
    }
  }
  return rewriter.Finish();
}

}  // namespace

Pass Unroll() {
  return {.name = "unroll", .run = RunUnroll, .follows_plan = true};
}

}  // namespace shardwright

#include <vector>

#include "shardwright/ir/functions.h"
#include "shardwright/passes/rewriter.h"
#include "shardwright/passes/shard/shard.h"

namespace shardwright {
namespace {

absl::StatusOr<bool> RunCastBeforeGather(Graph& graph,
                                         const PassContext& /*context*/) {
  const std::vector<int> uses = graph.UseCounts();
  // For each gather that only a narrowing cast reads, that cast.
  std::vector<const Node*> casts(graph.node_count());
  for (const Node& node : graph.nodes()) {
    if (!node.Is(OpCode::kCast)) continue;
    const ValueId whole = node.inputs[0];
    const Node& source = graph.producer(whole);
    if (source.Is(OpCode::kAllGather) && source.inputs.size() == 1 &&
        uses[whole] == 1 &&
        graph.type(node.outputs[0]).bytes() < graph.type(whole).bytes()) {
      casts[graph.position(whole)] = &node;
    }
  }

  Rewriter rewriter(graph);
  for (int position = 0; position < graph.node_count(); ++position) {
    const Node& node = graph.nodes()[position];
    if (const Node* cast = casts[position]) {
      const DType narrow = graph.type(cast->outputs[0]).dtype;
      rewriter.At(node, cast->metadata.stream);
      rewriter.Copy(node, {Cast(rewriter[node.inputs[0]], narrow)}, narrow);
    } else if (node.Is(OpCode::kCast) &&
               casts[graph.position(node.inputs[0])] == &node) {
      rewriter.Map(node.outputs[0], rewriter[node.inputs[0]]);
    } else {
      rewriter.Copy(node);
    }
  }
  return rewriter.Finish();
}

}  // namespace

Pass CastBeforeGather() {
  return {"cast_before_gather", RunCastBeforeGather, /*optional=*/true};
}

}  // namespace shardwright

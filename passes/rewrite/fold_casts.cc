#include <optional>
#include <vector>

#include "shardwright/ir/op.h"
#include "shardwright/passes/rewrite/rewrite.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright {
namespace {

// Marks the backward nodes whose result goes nowhere but, perhaps through
// views, into a cast to fp32. A forward rounding may be what the model wants.
std::vector<bool> NodesToWiden(const Graph& graph) {
  const std::vector<int> uses = graph.UseCounts();
  std::vector<bool> widen(graph.node_count());
  for (const Node& node : graph.nodes()) {
    if (!node.Is(OpCode::kCast) ||
        graph.type(node.outputs[0]).dtype != DType::kF32) {
      continue;
    }
    ValueId value = node.inputs[0];
    while (uses[value] == 1 && graph.producer(value).Is(OpCode::kView)) {
      value = graph.producer(value).inputs[0];
    }
    const Node& source = graph.producer(value);
    if (uses[value] == 1 && source.op->widens_result &&
        source.metadata.phase == Phase::kBackward) {
      widen[graph.position(value)] = true;
    }
  }
  return widen;
}

absl::StatusOr<bool> RunFoldCasts(Graph& graph,
                                  const PassContext& /*context*/) {
  const std::vector<bool> widen = NodesToWiden(graph);
  Rewriter rewriter(graph);
  for (int position = 0; position < graph.node_count(); ++position) {
    const Node& node = graph.nodes()[position];
    const std::vector<Tensor> inputs = rewriter.InputsOf(node);
    std::optional<DType> result;
    if (widen[position]) result = DType::kF32;
    if (node.Is(OpCode::kCast) &&
        inputs[0].dtype() ==
            result.value_or(graph.type(node.outputs[0]).dtype)) {
      rewriter.Map(node.outputs[0], inputs[0]);
    } else {
      rewriter.Copy(node, inputs, result);
    }
  }
  return rewriter.Finish();
}

}  // namespace

Pass FoldCasts() { return {"fold_casts", RunFoldCasts, /*optional=*/true}; }

}  // namespace shardwright

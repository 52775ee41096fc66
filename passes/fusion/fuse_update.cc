#include <vector>

#include "shardwright/passes/fusion/fusion.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright {
namespace {

// Whether an op can write a 16-bit copy of its first result too, and does not
// yet.
bool MayWriteCopy(const Node& update) {
  return update.attributes.Find("narrow_copy") != nullptr &&
         !update.attributes.Bool("narrow_copy");
}

// For the position of each update, the node that casts its weight over a copy
// which exists before the update does. Null for other nodes.
std::vector<const Node*> FindRefreshes(const Graph& graph) {
  std::vector<const Node*> refreshes(graph.node_count());
  for (const Node& node : graph.nodes()) {
    if (!node.Is(OpCode::kCastInto)) continue;
    const ValueId copy = node.inputs[0];
    const ValueId weight = node.inputs[1];
    const Node& update = graph.producer(weight);
    if (MayWriteCopy(update) && update.outputs[0] == weight &&
        update.metadata == node.metadata && IsNarrow(graph.type(copy).dtype) &&
        graph.position(copy) < graph.position(weight)) {
      refreshes[graph.position(weight)] = &node;
    }
  }
  return refreshes;
}

absl::StatusOr<bool> RunFuseUpdate(Graph& graph, const PassContext& context) {
  if (context.compute == DType::kF32) return false;
  const std::vector<const Node*> refreshes = FindRefreshes(graph);
  Rewriter rewriter(graph);
  for (int position = 0; position < graph.node_count(); ++position) {
    const Node& node = graph.nodes()[position];
    const Node* refresh = refreshes[position];
    if (refresh == nullptr) {
      const bool is_fused = node.Is(OpCode::kCastInto) &&
                            refreshes[graph.position(node.inputs[1])] == &node;
      if (!is_fused) rewriter.Copy(node);
      continue;
    }
    std::vector<Tensor> inputs = rewriter.InputsOf(node);
    inputs.insert(inputs.begin() + std::ssize(node.outputs),
                  rewriter[refresh->inputs[0]]);
    Attributes attributes = node.attributes;
    attributes.Set("narrow_copy", true);
    rewriter.At(node);
    const std::vector<Tensor> outputs =
        rewriter.builder().Add(node.op->name, inputs, attributes);
    for (size_t i = 0; i < outputs.size(); ++i) {
      rewriter.Map(
          i < node.outputs.size() ? node.outputs[i] : refresh->outputs[0],
          outputs[i]);
    }
  }
  return rewriter.Finish();
}

}  // namespace

Pass FuseUpdate() { return {"fuse_update", RunFuseUpdate, /*optional=*/true}; }

}  // namespace shardwright

#include <vector>

#include "shardwright/passes/fusion/fusion.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright {
namespace {

// Whether `next` writes the weight that `node` has updated over its copy.
bool RefreshesCopy(const Graph& graph, const Node& node, const Node& next) {
  return next.Is("cast_into") && next.metadata == node.metadata &&
         node.attributes.Find("narrow_copy") != nullptr &&
         !node.attributes.Bool("narrow_copy") &&
         next.inputs[1] == node.outputs[0] &&
         IsNarrow(graph.type(next.inputs[0]).dtype);
}

absl::StatusOr<bool> RunFuseUpdate(Graph& graph, const PassContext& context) {
  if (context.compute == DType::kF32) return false;
  Rewriter rewriter(graph);
  const std::vector<Node>& nodes = graph.nodes();
  for (size_t position = 0; position < nodes.size(); ++position) {
    const Node& node = nodes[position];
    if (position + 1 == nodes.size() ||
        !RefreshesCopy(graph, node, nodes[position + 1])) {
      rewriter.Copy(node);
      continue;
    }
    const Node& refresh = nodes[++position];
    std::vector<Tensor> inputs = rewriter.InputsOf(node);
    inputs.insert(inputs.begin() + std::ssize(node.outputs),
                  rewriter[refresh.inputs[0]]);
    Attributes attributes = node.attributes;
    attributes.Set("narrow_copy", true);
    rewriter.At(node);
    const std::vector<Tensor> outputs =
        rewriter.builder().Add(node.op->name, inputs, attributes);
    for (size_t i = 0; i < outputs.size(); ++i) {
      rewriter.Map(
          i < node.outputs.size() ? node.outputs[i] : refresh.outputs[0],
          outputs[i]);
    }
  }
  return rewriter.Finish();
}

}  // namespace

Pass FuseUpdate() { return {"fuse_update", RunFuseUpdate, /*optional=*/true}; }

}  // namespace shardwright

#include <vector>

#include "shardwright/ir/op.h"
#include "shardwright/passes/passes.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright {
namespace {

absl::StatusOr<bool> Run(Graph& graph, const PassContext& /*context*/) {
  const std::vector<int> uses = graph.UseCounts();
  std::vector<bool> fused(graph.node_count());
  for (const Node& node : graph.nodes()) {
    if (!node.Is("accumulate")) continue;
    const ValueId part = node.inputs[1];
    const Node& source = graph.producer(part);
    fused[graph.position(part)] =
        !source.op->accumulating_form.empty() && uses[part] == 1 &&
        graph.type(part) == graph.type(node.inputs[0]) &&
        source.metadata.section == node.metadata.section;
  }

  Rewriter rewriter(graph);
  for (int position = 0; position < graph.node_count(); ++position) {
    const Node& node = graph.nodes()[position];
    if (node.Is("accumulate") && fused[graph.position(node.inputs[1])]) {
      const Node& source = graph.producer(node.inputs[1]);
      rewriter.At(source);
      rewriter.Map(node.outputs[0],
                   Apply(source.op->accumulating_form, rewriter[node.inputs[0]],
                         rewriter.InputsOf(source), source.attributes));
    } else if (!fused[position]) {
      rewriter.Copy(node);
    }
  }
  return rewriter.Finish();
}

}  // namespace

Pass FuseAccumulation() {
  return {"fuse_accumulation", Run, /*optional=*/true};
}

}  // namespace shardwright

#include <vector>

#include "shardwright/passes/fusion/fuser.h"
#include "shardwright/passes/fusion/fusion.h"

namespace shardwright {
namespace {

// Whether `part` can go straight into `total`, which `accumulate` adds it to.
bool CanAccumulate(const Graph& graph, const std::vector<int>& uses,
                   const Node& accumulate, ValueId part) {
  const Node& source = graph.producer(part);
  const Attribute* bias = source.attributes.Find("bias");
  return !source.op->accumulating_form.empty() && uses[part] == 1 &&
         (bias == nullptr || !std::get<bool>(*bias)) &&
         graph.type(part) == graph.type(accumulate.inputs[0]) &&
         source.metadata.section == accumulate.metadata.section &&
         graph.position(accumulate.inputs[0]) < graph.position(part) &&
         (!source.op->takes_addend ||
          CanAccumulate(graph, uses, accumulate, source.inputs[0]));
}

absl::StatusOr<bool> RunFuseAccumulation(Graph& graph,
                                         const PassContext& /*context*/) {
  const std::vector<int> uses = graph.UseCounts();
  // By position: the accumulator of each op in a sum that is fused.
  std::vector<ValueId> totals(graph.node_count(), kNoValue);
  for (const Node& node : graph.nodes()) {
    if (!node.Is("accumulate") || uses[node.inputs[0]] != 1 ||
        !CanAccumulate(graph, uses, node, node.inputs[1])) {
      continue;
    }
    for (ValueId part = node.inputs[1];;
         part = graph.producer(part).inputs[0]) {
      totals[graph.position(part)] = node.inputs[0];
      if (!graph.producer(part).op->takes_addend) break;
    }
  }

  Rewriter rewriter(graph);
  for (int position = 0; position < graph.node_count(); ++position) {
    const Node& node = graph.nodes()[position];
    if (totals[position] != kNoValue) {
      std::vector<Tensor> inputs = rewriter.InputsOf(node);
      if (!node.op->takes_addend) {
        inputs.insert(inputs.begin(), rewriter[totals[position]]);
      }
      const std::string& op = node.op->accumulating_form;
      rewriter.At(node);
      rewriter.Map(node.outputs[0],
                   rewriter.builder().AddOne(
                       op, inputs, AttributesFor(op, node.attributes)));
    } else if (node.Is("accumulate") &&
               totals[graph.position(node.inputs[1])] != kNoValue) {
      rewriter.Map(node.outputs[0], rewriter[node.inputs[1]]);
    } else {
      rewriter.Copy(node);
    }
  }
  return rewriter.Finish();
}

}  // namespace

Pass FuseAccumulation() {
  return {"fuse_accumulation", RunFuseAccumulation, /*optional=*/true};
}

}  // namespace shardwright

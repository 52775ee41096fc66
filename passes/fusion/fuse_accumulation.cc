#include <vector>

#include "shardwright/passes/fusion/addends.h"
#include "shardwright/passes/fusion/fusion.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright {
namespace {

// Whether `part` can go straight into `total`, which `accumulate` adds it to.
bool CanAccumulate(const Graph& graph, const std::vector<int>& uses,
                   const Node& accumulate, ValueId part) {
  const Node& source = graph.producer(part);
  return uses[part] == 1 && AccumulatingFormOf(source) &&
         graph.type(part) == graph.type(accumulate.inputs[0]) &&
         source.metadata.section == accumulate.metadata.section &&
         graph.position(accumulate.inputs[0]) < graph.position(part) &&
         (!TakesAddend(source) ||
          CanAccumulate(graph, uses, accumulate, source.inputs[0]));
}

absl::StatusOr<bool> RunFuseAccumulation(Graph& graph,
                                         const PassContext& /*context*/) {
  const std::vector<int> uses = graph.UseCounts();
  // By position: the accumulator of each op in a sum that is fused.
  std::vector<ValueId> totals(graph.node_count(), kNoValue);
  for (const Node& node : graph.nodes()) {
    if (!node.Is(OpCode::kAccumulate) || uses[node.inputs[0]] != 1 ||
        !CanAccumulate(graph, uses, node, node.inputs[1])) {
      continue;
    }
    for (ValueId part = node.inputs[1];;
         part = graph.producer(part).inputs[0]) {
      totals[graph.position(part)] = node.inputs[0];
      if (!TakesAddend(graph.producer(part))) break;
    }
  }

  Rewriter rewriter(graph);
  for (int position = 0; position < graph.node_count(); ++position) {
    const Node& node = graph.nodes()[position];
    const std::optional<AddingForm> form =
        totals[position] == kNoValue ? std::nullopt : AccumulatingFormOf(node);
    if (form) {
      std::vector<Tensor> inputs = rewriter.InputsOf(node);
      if (!TakesAddend(node)) {
        inputs.insert(inputs.begin(), rewriter[totals[position]]);
      }

      rewriter.At(node);
      rewriter.Map(node.outputs[0],
                   rewriter.builder().AddOne(form->op, inputs, form->attributes,
                                             graph.types(node.outputs)));
    } else if (node.Is(OpCode::kAccumulate) &&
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

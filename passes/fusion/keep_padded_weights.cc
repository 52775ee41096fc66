#include <map>

#include "shardwright/ir/node_views.h"
#include "shardwright/passes/fusion/fusion.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright {
namespace {

// The state or the gathered weight that `node` pads from its beginning, if that
// stays on the device. Otherwise kNoValue.
ValueId PaddedWeight(const Graph& graph, const Node& node,
                     const DecisionTable& decisions) {
  if (!node.Is(OpCode::kCopy) || graph.type(node.outputs[0]).elements() ==
                                     graph.type(node.inputs[0]).elements()) {
    return kNoValue;
  }
  ValueId weight = node.inputs[0];
  while (graph.producer(weight).Is(OpCode::kView) &&
         ViewOffset(graph.producer(weight)) == 0) {
    weight = graph.producer(weight).inputs[0];
  }
  if (graph.producer(weight).Is(OpCode::kAllGather)) return weight;
  const auto state = AsState(graph.producer(weight));
  if (!state) return kNoValue;
  const auto decision = decisions.Get(state->parameter);
  return decision.ok() && decision->placement.weight == Tier::kDevice
             ? weight
             : kNoValue;
}

absl::StatusOr<bool> RunKeepPaddedWeights(Graph& graph,
                                          const PassContext& context) {
  if (context.target.device != DeviceKind::kCuda) return false;
  // A weight that is gathered anew is another value, so it is padded anew.
  std::map<ValueId, const Node*> first_copies;
  std::map<const Node*, const Node*> repeats;
  for (const Node& node : graph.nodes()) {
    const ValueId weight = PaddedWeight(graph, node, context.decisions);
    if (weight == kNoValue) continue;
    const Node* first = first_copies.emplace(weight, &node).first->second;
    if (first != &node &&
        graph.types(first->inputs) == graph.types(node.inputs) &&
        graph.types(first->outputs) == graph.types(node.outputs)) {
      repeats[&node] = first;
    }
  }
  if (repeats.empty()) return false;

  Rewriter rewriter(graph);
  for (const Node& node : graph.nodes()) {
    if (const auto found = repeats.find(&node); found != repeats.end()) {
      rewriter.Map(node.outputs[0], rewriter[found->second->outputs[0]]);
    } else {
      rewriter.Copy(node);
    }
  }
  return rewriter.Finish();
}

}  // namespace

Pass KeepPaddedWeights() {
  return {.name = "keep_padded_weights",
          .run = RunKeepPaddedWeights,
          .optional = true,
          .follows_plan = true};
}

}  // namespace shardwright

#include "shardwright/passes/invariants.h"

#include <map>
#include <string_view>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/ir/op.h"

namespace shardwright::invariants {

absl::Status CheckGradients(const Graph& graph,
                            const PassContext& /*context*/) {
  std::map<std::string_view, int64_t> without_gradient;  // Their sizes.
  for (const Node& node : graph.nodes()) {
    if (const auto parameter = AsParameter(node)) {
      without_gradient[parameter->name] =
          graph.type(parameter->value).elements();
    } else if (const auto gradient = AsGradient(node)) {
      const auto size = without_gradient.extract(gradient->parameter);
      if (size.empty())
        return Internal(Describe(node), ": '", gradient->parameter,
                        "' has a gradient already, or is no parameter");
      if (size.mapped() != graph.type(gradient->value).elements())
        return Internal(Describe(node), ": it is not of the size of '",
                        gradient->parameter, "'");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckOneMicroStep(const Graph& graph, const PassContext& context) {
  for (const Node& node : graph.nodes()) {
    if (node.metadata.section != Section::kFirst || AsState(node)) {
      return Internal(
          Describe(node),
          ": the graph must still be one micro-step on whole weights");
    }
  }
  return CheckGradients(graph, context);
}

absl::Status CheckShards(const Graph& graph, const PassContext& context) {
  for (const Node& node : graph.nodes()) {
    if (node.op->kind == OpKind::kAbstract || AsFp8Matmul(node))
      return Internal(Describe(node), ": no pass has lowered it");
    const auto state = AsState(node);
    if (!state) continue;
    SW_ASSIGN_OR_RETURN(const Decision decision,
                        context.decisions.Get(state->parameter));
    const ShardLayout layout =
        decision.LayoutOf(Elements(state->shape), context.target.mesh());
    if (graph.type(state->value).elements() != layout.shard_elements()) {
      return Internal(Describe(node), ": '", state->parameter, "' should have ",
                      layout.shard_elements(), " elements on each rank");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckGathersAreRead(const Graph& graph,
                                 const PassContext& /*context*/) {
  const std::vector<int> uses = graph.UseCounts();
  for (ValueId value = 0; value < graph.value_count(); ++value) {
    if (uses[value] == 0 && graph.producer(value).Is(OpCode::kAllGather))
      return Internal(Describe(graph.producer(value)), ": nothing reads it");
  }
  return absl::OkStatus();
}

absl::Status CheckTiers(const Graph& graph, const PassContext& /*context*/) {
  const std::vector<ValueId> viewed = graph.ViewedValues();
  for (const Node& node : graph.nodes()) {
    const bool computes = node.op->kind == OpKind::kKernel ||
                          node.op->kind == OpKind::kCollective;
    if (!computes || IsOnHost(node.metadata.stream)) continue;
    for (const ValueId input : node.inputs) {
      const auto state = AsState(graph.producer(viewed[input]));
      if (state && state->tier != Tier::kDevice) {
        return Internal(Describe(node), ": it reads '", state->parameter,
                        "', which no pass has fetched to the device");
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace shardwright::invariants

#include "shardwright/passes/offload/copies.h"

#include <utility>
#include <vector>

#include "shardwright/ir/builder.h"
#include "shardwright/ir/node_views.h"

namespace shardwright {
namespace {

Tensor EmitCopy(std::string_view op, const std::vector<Tensor>& operands,
                Route route) {
  GraphBuilder* builder = operands.front().builder();
  if (builder == nullptr) return {};
  const StreamId before = std::exchange(
      builder->metadata().stream,
      IsOnHost(route.stream()) ? route.stream() : StreamId::kCompute);
  const Tensor result = builder->AddOne(op, operands, route.ToAttributes());
  builder->metadata().stream = before;
  return result;
}

}  // namespace

Tensor Move(Tensor x, Route route) { return EmitCopy("move", {x}, route); }

Tensor Store(Tensor target, Tensor x, Route route) {
  return EmitCopy("store", {target, x}, route);
}

Tensor ViewAs(const Graph& graph, ValueId value, Tensor root) {
  const Node& node = graph.producer(value);
  if (node.aliasing() != Aliasing::kView) return root;
  return Apply(node.op->name, ViewAs(graph, node.inputs[0], root), {},
               node.attributes, {graph.type(value)});
}

ValueId Underlying(const Graph& graph, ValueId value) {
  const Node& node = graph.producer(value);
  const bool shares = node.aliasing() == Aliasing::kView ||
                      node.aliasing() == Aliasing::kOverwrites;
  return shares ? node.inputs[value - node.outputs[0]] : kNoValue;
}

Tier HomeOf(const Graph& graph, ValueId value) {
  if (const ValueId under = Underlying(graph, value); under != kNoValue) {
    return HomeOf(graph, under);
  }
  const auto state = AsState(graph.producer(value));
  return state ? state->tier : Tier::kDevice;
}

}  // namespace shardwright

#include "shardwright/passes/fusion/fuser.h"

#include <numeric>

#include "shardwright/ir/functions.h"
#include "shardwright/ir/node_views.h"

namespace shardwright {

Fuser::Fuser(Graph& graph)
    : graph_(graph),
      rewriter_(graph),
      roots_(graph.value_count()),
      readers_(graph.value_count()) {
  std::iota(roots_.begin(), roots_.end(), 0);
  for (int position = 0; position < graph.node_count(); ++position) {
    const Node& node = graph.nodes()[position];
    if (node.Is(OpCode::kView) && graph.type(node.outputs[0]).elements() ==
                                      graph.type(node.inputs[0]).elements()) {
      roots_[node.outputs[0]] = roots_[node.inputs[0]];
      continue;
    }
    for (const ValueId input : node.inputs) {
      readers_[roots_[input]].push_back(position);
    }
  }
}

Tensor Fuser::As(ValueId value, const Shape& shape) {
  const Tensor root = rewriter_[Root(value)];
  if (!root.valid() || builder().graph().type(root.id()).shape == shape) {
    return root;
  }
  return Reshape(root, shape);
}

std::vector<Tensor> Fuser::InputsOf(const Node& node) {
  std::vector<Tensor> inputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) inputs.push_back((*this)[input]);
  return inputs;
}

void Fuser::Copy(const Node& node) {
  if (IsReshape(node)) return;
  At(node);
  rewriter_.Copy(node, InputsOf(node));
}

void Fuser::Emit(std::string_view op, const std::vector<Tensor>& inputs,
                 const Attributes& attributes, const ValueList& results,
                 const Types& declared) {
  const std::vector<Tensor> outputs =
      builder().Add(op, inputs, attributes, declared);
  for (size_t i = 0; i < outputs.size(); ++i) Map(results[i], outputs[i]);
}

bool IsLinear(const Graph& graph, const Node& node) {
  const std::optional<MatmulForm> matmul = AsMatmul(node);
  if (!matmul || matmul->addend) return false;
  const TensorType& a = graph.type(node.inputs[0]);
  return node.outputs.size() == 1 && a.rank() == 2 &&
         a.dtype == graph.type(node.outputs[0]).dtype;
}

}  // namespace shardwright

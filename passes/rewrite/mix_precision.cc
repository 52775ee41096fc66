#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "shardwright/ir/functions.h"
#include "shardwright/ir/op.h"
#include "shardwright/passes/rewrite/rewrite.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright {
namespace {

bool IsParameter(const Graph& graph, ValueId value) {
  return graph.producer(value).Is(OpCode::kParameter);
}

// Whether an operand takes the type of the activations, and has no say in it. A
// norm without a learned weight has a constant in its place.
bool IsWeight(const Graph& graph, const Node& node, int operand) {
  const ValueId value = node.inputs[operand];
  return IsParameter(graph, value) || (node.Is(OpCode::kNorm) && operand > 0 &&
                                       graph.producer(value).Is(OpCode::kFill));
}

// The type in which `node` takes its float operands, if it has one.
std::optional<DType> OperandType(const Graph& graph, const Node& node,
                                 const std::vector<Tensor>& inputs,
                                 DType compute) {
  switch (node.op->precision) {
    case Precision::kKeep:
      return std::nullopt;
    case Precision::kFloat32:
      return DType::kF32;
    case Precision::kCompute:
      return compute;
    case Precision::kFollow:
      break;
  }
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (inputs[i].dtype() == DType::kF32 && node.op->float32_input != i &&
        !IsWeight(graph, node, i)) {
      return DType::kF32;
    }
  }
  return compute;
}

bool IsWithin(const std::string& path, const std::string& module) {
  return module.empty() || path == module || path.starts_with(module + ".");
}

absl::StatusOr<bool> RunMixPrecision(Graph& graph, const PassContext& context) {
  if (context.compute == DType::kF32) return false;
  std::vector<std::string> kept;
  for (const Node& node : graph.nodes()) {
    if (node.Is(OpCode::kKeepFloat32))
      kept.push_back(node.attributes.String("module"));
  }
  Rewriter rewriter(graph);
  std::map<std::pair<ValueId, DType>, Tensor> casts;
  for (const Node& node : graph.nodes()) {
    if (node.Is(OpCode::kKeepFloat32)) continue;
    const bool is_kept =
        std::ranges::any_of(kept, [&](const std::string& module) {
          return IsWithin(node.metadata.module, module);
        });
    rewriter.At(node);
    std::vector<Tensor> inputs = rewriter.InputsOf(node);
    const std::optional<DType> type = OperandType(
        graph, node, inputs, is_kept ? DType::kF32 : context.compute);
    for (int i = 0; type && i < std::ssize(inputs); ++i) {
      const DType wanted = node.op->float32_input == i ? DType::kF32 : *type;
      if (!IsFloat(inputs[i].dtype()) || inputs[i].dtype() == wanted) continue;
      Tensor& cast = casts[{node.inputs[i], wanted}];
      if (!cast.valid() || IsParameter(graph, node.inputs[i])) {
        cast = Cast(inputs[i], wanted);
      }
      inputs[i] = cast;
    }
    const bool narrows = node.op->precision == Precision::kCompute;
    rewriter.Copy(node, inputs, narrows ? type : std::nullopt);
  }
  return rewriter.Finish();
}

}  // namespace

Pass MixPrecision() { return {"mix_precision", RunMixPrecision}; }

}  // namespace shardwright

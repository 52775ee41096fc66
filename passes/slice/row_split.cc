#include "shardwright/passes/slice/row_split.h"

#include <algorithm>

#include "shardwright/ir/axes.h"
#include "shardwright/ir/joined.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/ir/op.h"

namespace shardwright {
namespace {

// The labels of the leading axes that together run over the rows, without those
// of size 1. It is empty if no axes do.
std::vector<int> RowLabels(const TensorType& type,
                           const std::vector<int>& labels, int64_t rows) {
  std::vector<int> leading;
  int64_t covered = 1;
  for (int axis = 0; axis < type.rank() && covered < rows; ++axis) {
    covered *= type.dim(axis);
    if (type.dim(axis) > 1) leading.push_back(labels[axis]);
  }
  if (covered != rows) leading.clear();
  return leading;
}

std::optional<RowSplit> SplitByAxisRule(const Graph& graph, const Node& node,
                                        int64_t rows) {
  const AxisLabels labels = LabelAxes(graph, node);
  const std::vector<int> tokens =
      RowLabels(graph.type(node.outputs[0]), labels.results[0], rows);
  if (tokens.empty() || std::ranges::count(tokens, AxisLabels::kWhole) > 0 ||
      std::ranges::any_of(tokens, AxisLabels::IsSequence))
    return std::nullopt;
  for (size_t i = 1; i < node.outputs.size(); ++i) {
    if (RowLabels(graph.type(node.outputs[i]), labels.results[i], rows) !=
        tokens) {
      return std::nullopt;
    }
  }
  RowSplit split;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const TensorType& type = graph.type(node.inputs[i]);
    const std::vector<int>& axes = labels.operands[i];
    split.by_rows.push_back(RowLabels(type, axes, rows) == tokens);
    // An operand that is read whole must be the same for all rows.
    for (int axis = 0; axis < type.rank() && !split.by_rows[i]; ++axis) {
      if (type.dim(axis) > 1 && std::ranges::count(tokens, axes[axis]) > 0)
        return std::nullopt;
    }
  }
  return split;
}

// The next four cover what autograd and the fusions make, which the axis rules
// do not describe.

std::optional<RowSplit> SplitMatmul(const Graph& graph, const Node& node,
                                    const MatmulForm& form, int64_t rows) {
  const TensorType& a = graph.type(node.inputs[form.a()]);
  if (a.rank() != 2 || a.dim(0) != rows || form.in_place) return std::nullopt;
  RowSplit split{std::vector<bool>(node.inputs.size()), form.transpose_a};
  split.by_rows[form.a()] = true;
  if (!split.sums) {
    split.by_rows[0] = true;
    return split;
  }
  // The parts of a sum add up in fp32, through the addend.
  if (form.transpose_b || form.bias || node.outputs.size() > 1 ||
      (form.addend && graph.type(node.inputs[0]).dtype != DType::kF32)) {
    return std::nullopt;
  }
  split.by_rows[form.b()] = true;
  return split;
}

std::optional<RowSplit> SplitChain(const Graph& graph, const Node& node,
                                   int64_t rows) {
  const int64_t elements = graph.type(node.outputs[0]).elements();
  if (elements % rows != 0) return std::nullopt;
  RowSplit split;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const int64_t own = graph.type(node.inputs[i]).elements();
    const int64_t period = own * node.attributes.Ints("repeats")[i];
    split.by_rows.push_back(period == elements && own % rows == 0);
    if (!split.by_rows[i] && elements / rows % period != 0) return std::nullopt;
  }
  return split;
}

bool IsOfNorm(const Node& node) {
  return node.Is(OpCode::kNorm) || node.Is("add_norm") ||
         node.Is("norm_grad") || node.Is("norm_grad_plus") ||
         node.Is("norm_weight_grad");
}

// A norm's weight and bias are its only vectors.
std::optional<RowSplit> SplitNorm(const Graph& graph, const Node& node,
                                  int64_t rows) {
  const TensorType& x = graph.type(node.inputs[0]);
  if (x.elements() / x.dim(-1) % rows != 0) return std::nullopt;
  RowSplit split{.sums = node.Is("norm_weight_grad")};
  for (const ValueId input : node.inputs)
    split.by_rows.push_back(graph.type(input).rank() > 1);
  return split;
}

bool SumsRows(const Graph& graph, const Node& node, int64_t rows) {
  if (!node.Is(OpCode::kSum)) return false;
  const Shape& shape = graph.type(node.inputs[0]).shape;
  const int64_t axis = node.attributes.Int("axis");
  return shape[axis] == rows &&
         Elements({shape.begin(), shape.begin() + axis}) == 1;
}

}  // namespace

std::optional<RowSplit> SplitByRows(const Graph& graph, const Node& node,
                                    int64_t rows) {
  if (node.op->kind != OpKind::kKernel || node.inputs.empty() ||
      node.outputs.empty() || node.aliasing() == Aliasing::kOverwrites) {
    return std::nullopt;
  }
  if (const std::optional<MatmulForm> form = AsMatmul(node))
    return SplitMatmul(graph, node, *form, rows);
  if (node.Is(joined::kWeightGrad) && graph.type(node.inputs[0]).dim(0) == rows)
    return RowSplit{{true, true}, /*sums=*/true};
  if (node.Is("chain")) return SplitChain(graph, node, rows);
  if (IsOfNorm(node)) return SplitNorm(graph, node, rows);
  if (SumsRows(graph, node, rows)) return RowSplit{{true}, /*sums=*/true};
  if (node.op->axes) return SplitByAxisRule(graph, node, rows);
  return std::nullopt;
}

TensorType SliceType(TensorType type, int64_t rows, int64_t count) {
  int64_t covered = 1;
  for (int64_t& size : type.shape) {
    covered *= size;
    if (covered % rows == 0) {
      size = covered / rows * count;
      break;
    }
    size = 1;
  }
  return type;
}

}  // namespace shardwright

#include "shardwright/passes/partition/node_cut.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/ir/op.h"

namespace shardwright {
namespace {

// A split in terms of labels, which holds for each tensor that has them.
struct LabelledSplit {
  LabelledSplit(const Shape& shape, const std::vector<int>& all,
                const Split& split)
      : extent(split.extent), parts(split.parts) {
    const AxisRange range = AxisRange::Of(shape, split);
    before = range.before;
    for (int axis = range.first; axis <= range.last; ++axis) {
      if (shape[axis] == 1) continue;
      labels.push_back(all[axis]);
      sizes.push_back(shape[axis]);
    }
  }

  bool Has(int label) const { return std::ranges::count(labels, label) > 0; }

  // Gives nothing for a tensor that has only some of the labels.
  std::optional<TensorCut> Apply(const Shape& shape,
                                 const std::vector<int>& all) const {
    std::vector<int> axes;  // Those that have the labels, and all between.
    size_t found = 0;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (shape[axis] == 1) continue;
      if (Has(all[axis])) ++found;
      if (Has(all[axis]) || (found > 0 && found < labels.size()))
        axes.push_back(axis);
    }
    if (found == 0) return TensorCut{.shape = shape};
    if (!std::ranges::equal(axes, labels, {},
                            [&](int axis) { return all[axis]; }))
      return std::nullopt;
    const auto first = shape.begin() + axes.front();
    const auto end = shape.begin() + axes.back() + 1;
    const int64_t size = Elements({first, end});
    // One label may have two sizes, as query heads and their key heads do.
    const bool may_differ = labels.size() == 1 && extent == parts;
    if (may_differ ? size % (before * parts) != 0
                   : !std::ranges::equal(axes, sizes, {},
                                         [&](int axis) { return shape[axis]; }))
      return std::nullopt;
    const Split split = Split::Of(
        Elements({shape.begin(), first}) * before, extent,
        size / (before * extent) * Elements({end, shape.end()}), parts);
    TensorCut cut{split, shape};
    std::fill(cut.shape.begin() + axes.front(), cut.shape.begin() + axes.back(),
              1);
    cut.shape[axes.back()] = size / extent * split.share();
    return cut;
  }

  // The same for an operand that its node broadcasts to `result`.
  std::optional<TensorCut> ApplyBroadcast(Shape shape, const Shape& result,
                                          const std::vector<int>& all) const {
    shape.insert(shape.begin(), result.size() - shape.size(), 1);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (Has(all[axis])) shape[axis] = result[axis];
    }
    std::optional<TensorCut> cut = Apply(shape, all);
    if (cut) cut->broadcast = shape;
    return cut;
  }

  std::vector<int> labels;
  Shape sizes;
  int64_t before = 1;
  int64_t extent;
  int64_t parts;
};

// A slice of whole rounds of the parts is a slice of each part. So joined
// projections of equal size can be split.
std::optional<NodeCut> CutSlice(const Graph& graph, const Node& node,
                                const Split& split) {
  const int64_t axis = node.attributes.Int("axis");
  const Shape& from = graph.type(node.inputs[0]).shape;
  const int64_t entry = Elements({from.begin() + axis + 1, from.end()});
  const int64_t round = split.parts * split.inner;
  if (split.padded() || split.inner % entry != 0) return std::nullopt;
  for (const int64_t entries : {node.attributes.Int("start"),
                                node.attributes.Int("size"), from[axis]}) {
    if (entries * entry % round != 0) return std::nullopt;
  }
  const auto cut = [&](ValueId value) {
    Shape shape = graph.type(value).shape;
    const Split own{Elements(shape) / round, split.parts, split.inner,
                    split.parts};
    shape[axis] /= split.parts;
    return TensorCut{own, shape};
  };
  return NodeCut{{cut(node.inputs[0])}, {cut(node.outputs[0])}};
}

NodeCut CutReshape(const Graph& graph, const Node& node, const Split& split) {
  return {{{split, PartShape(graph.type(node.inputs[0]).shape, split)}},
          {{split, PartShape(graph.type(node.outputs[0]).shape, split)}}};
}

}  // namespace

NodeCutter::NodeCutter(const Graph& graph)
    : graph_(graph), uses_(graph.UseCounts()), labels_(graph.node_count()) {}

const AxisLabels* NodeCutter::LabelsOf(const Node& node) const {
  // The rows that `combine` reads come in an order that depends on the data.
  if (!node.op->axes || node.Is("combine")) return nullptr;
  std::optional<AxisLabels>& labels = labels_[&node - graph_.nodes().data()];
  if (!labels) labels = LabelAxes(graph_, node);
  return &*labels;
}

std::optional<NodeCut> NodeCutter::ByOperand(const Node& node, size_t operand,
                                             const Split& split) const {
  if (IsReshape(graph_, node)) return CutReshape(graph_, node, split);
  const AxisLabels* labels = LabelsOf(node);
  if (labels == nullptr) return std::nullopt;
  return Cut(node, node.inputs[operand], labels->operands[operand], split);
}

std::optional<NodeCut> NodeCutter::ByResult(const Node& node, size_t result,
                                            const Split& split) const {
  if (IsReshape(graph_, node)) return CutReshape(graph_, node, split);
  const AxisLabels* labels = LabelsOf(node);
  if (labels == nullptr) return std::nullopt;
  return Cut(node, node.outputs[result], labels->results[result], split);
}

std::optional<NodeCut> NodeCutter::Cut(const Node& node, ValueId value,
                                       const std::vector<int>& labels,
                                       const Split& split) const {
  const LabelledSplit along(graph_.type(value).shape, labels, split);
  if (along.Has(AxisLabels::kWhole)) {
    if (!node.Is(OpCode::kSlice) || along.labels.size() > 1)
      return std::nullopt;
    return CutSlice(graph_, node, split);
  }
  // Dropout's kernels draw for one run of elements.
  if (std::ranges::any_of(along.labels, AxisLabels::IsSequence) ||
      (node.Is("dropout") && split.outer > 1))
    return std::nullopt;

  const AxisLabels& all = *LabelsOf(node);
  NodeCut cut;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const std::optional<TensorCut> result =
        along.Apply(graph_.type(node.outputs[i]).shape, all.results[i]);
    if (!result || (i > 0 && !result->layout && uses_[node.outputs[i]] > 0))
      return std::nullopt;
    cut.results.push_back(*result);
  }
  if (cut.sums() && (!node.Is(OpCode::kMatmul) || split.padded()))
    return std::nullopt;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Shape& shape = graph_.type(node.inputs[i]).shape;
    std::optional<TensorCut> operand = along.Apply(shape, all.operands[i]);
    if (!operand && (node.op->elementwise || node.Is(OpCode::kBroadcast))) {
      operand = along.ApplyBroadcast(shape, graph_.type(node.outputs[0]).shape,
                                     all.results[0]);
    }
    if (!operand) return std::nullopt;
    cut.operands.push_back(*operand);
  }
  return cut;
}

Layout NodeCutter::Follow(const Node& node, size_t operand, const Split& split,
                          size_t result) const {
  if (IsReshape(graph_, node)) return split;
  const AxisLabels* labels = LabelsOf(node);
  if (labels == nullptr) return std::nullopt;
  const LabelledSplit along(graph_.type(node.inputs[operand]).shape,
                            labels->operands[operand], split);
  if (along.Has(AxisLabels::kWhole)) return std::nullopt;
  return along
      .Apply(graph_.type(node.outputs[result]).shape, labels->results[result])
      .value_or(TensorCut())
      .layout;
}

bool NodeCutter::HasSequence(const Node& node) const {
  const AxisLabels* labels = LabelsOf(node);
  return labels != nullptr &&
         std::ranges::any_of(labels->results.front(), AxisLabels::IsSequence);
}

bool IsReshape(const Graph& graph, const Node& node) {
  return node.aliasing() == Aliasing::kView &&
         graph.type(node.inputs[0]).elements() ==
             graph.type(node.outputs[0]).elements();
}

std::vector<bool> FindWeights(const Graph& graph) {
  std::vector<bool> weights(graph.value_count());
  for (const Node& node : graph.nodes()) {
    if (AsParameter(node)) {
      weights[node.outputs[0]] = true;
    } else if (node.Is(OpCode::kView) || node.Is(OpCode::kCast) ||
               node.Is(OpCode::kTranspose)) {
      weights[node.outputs[0]] = weights[node.inputs[0]];
    }
  }
  return weights;
}

bool IsLayer(const Graph& graph, const Node& node,
             const std::vector<bool>& weights) {
  const std::optional<MatmulForm> form = AsMatmul(node);
  return form && form->is_plain() && !form->transpose_a &&
         graph.type(node.inputs[0]).rank() == 2 && !weights[node.inputs[0]] &&
         weights[node.inputs[1]];
}

std::string DescribeAlike(const Node& node) {
  const std::string& module = node.metadata.module.str();
  if (module.empty()) return Describe(node);
  std::vector<std::string_view> names = absl::StrSplit(module, '.');
  for (std::string_view& name : names) {
    if (std::ranges::all_of(name, absl::ascii_isdigit)) name = "*";
  }
  return absl::StrCat(node.op->name, " in ", absl::StrJoin(names, "."));
}

}  // namespace shardwright

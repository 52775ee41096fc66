// Each node gets a cut, and its operands are resharded to suit. So the result
// is right whichever cuts are chosen. A node takes the first that it can:
//
//   1. the cut of a width that the tensor axis splits (widths.h);
//   2. by tokens, which are the rows of the layers;
//   3. if it mixes a sequence, by another axis, such as attention's heads;
//   4. none, and then every rank computes it whole.

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "shardwright/ir/collectives.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/ir/op.h"
#include "shardwright/passes/partition/expert_regions.h"
#include "shardwright/passes/partition/node_cut.h"
#include "shardwright/passes/partition/split_axis.h"
#include "shardwright/passes/partition/widths.h"

namespace shardwright {
namespace {

class TokenSplitter {
 public:
  TokenSplitter(Graph& graph, const AxisTask& task)
      : graph_(graph),
        task_(task),
        ranks_(task.mesh, {task.axis}),
        cutter_(graph),
        regions_(graph, cutter_),
        weights_(FindWeights(graph)),
        rewriter_(graph),
        forms_(graph.value_count()),
        tokens_(graph.value_count()) {
    if (task.axis == MeshAxis::kTensor)
      widths_ = FindSplitWidths(graph, cutter_, task);
  }

  absl::Status Run() {
    for (const Node& node : graph_.nodes()) {
      rewriter_.At(node);
      FindTokens(node);
      Emit(node);
      if (const auto reason = widths_.reasons.find(&node);
          reason != widths_.reasons.end()) {
        task_.NoteWhole("the weight of " + DescribeAlike(node), reason->second);
      }
    }
    return rewriter_.Finish().status();
  }

 private:
  struct Form {
    Layout layout;
    Tensor tensor;
  };

  const Shape& ShapeOf(ValueId value) const { return graph_.type(value).shape; }

  // Gives each rank a run of the rows, of which there must be enough.
  Layout ByRows(ValueId value) const {
    const TensorType& type = graph_.type(value);
    const int64_t rows = type.elements() / type.dim(-1);
    if (rows < ranks_.size()) return std::nullopt;
    return Split::Of(1, rows, type.dim(-1), ranks_.size());
  }

  // Notes where the tokens lie in the node's results, however those are split.
  void FindTokens(const Node& node) {
    for (size_t result = 0; result < node.outputs.size(); ++result) {
      Layout& tokens = tokens_[node.outputs[result]];
      for (size_t i = 0; i < node.inputs.size() && !tokens; ++i) {
        if (const Layout& from = tokens_[node.inputs[i]])
          tokens = cutter_.Follow(node, i, *from, result);
      }
      if (!tokens && (IsLayer(graph_, node, weights_) || node.Is("embedding") ||
                      node.Is("combine")))
        tokens = ByRows(node.outputs[result]);
    }
  }

  void Emit(const Node& node) {
    if (const auto parameter = AsParameter(node))
      return EmitParameter(node, *parameter);
    if (const Node* sort = regions_.SortOf(node);
        sort != nullptr && ByRows(sort->inputs[0]))
      return EmitForExperts(node, *sort);
    if (HasSplitTable(node) || (node.Is(OpCode::kCrossEntropy) &&
                                widths_.values.contains(node.inputs[0])))
      return EmitOverVocabulary(node);
    if (const std::optional<NodeCut> cut = Choose(node))
      return EmitCut(node, *cut);
    EmitWhole(node);
  }

  std::optional<NodeCut> Choose(const Node& node) const {
    if (const auto cut = widths_.cuts.find(&node); cut != widths_.cuts.end())
      return cut->second;
    if (node.outputs.empty()) return std::nullopt;
    if (const Layout& tokens = tokens_[node.outputs[0]]) {
      if (auto cut = cutter_.ByResult(node, 0, *tokens)) return cut;
    }
    if (!cutter_.HasSequence(node)) return std::nullopt;
    // The tensor axis comes next, and wants one run of the heads for each rank.
    const int64_t runs =
        task_.axis == MeshAxis::kContext ? task_.mesh.degrees.tensor : 1;
    std::optional<NodeCut> cut = AlongAnyAxis(node, runs);
    return cut ? cut : AlongAnyAxis(node, 1);
  }

  // Splits each of so many runs of the innermost axis that allows it.
  std::optional<NodeCut> AlongAnyAxis(const Node& node, int64_t runs) const {
    const Shape& shape = ShapeOf(node.outputs[0]);
    for (auto axis = shape.rbegin(); axis != shape.rend(); ++axis) {
      if (*axis % (runs * ranks_.size()) != 0) continue;
      const int64_t inner = Elements({axis.base(), shape.end()});
      const Split split = Split::Of(Elements(shape) / inner / *axis * runs,
                                    *axis / runs, inner, ranks_.size());
      if (auto cut = cutter_.ByResult(node, 0, split)) return cut;
    }
    return std::nullopt;
  }

  // Returns the value in a layout, which later readers then share, under
  // whatever shape they read it.
  Tensor Get(ValueId value, const Layout& layout, const Shape& shape) {
    while (IsReshape(graph_, graph_.producer(value)))
      value = graph_.producer(value).inputs[0];
    std::vector<Form>& forms = forms_[value];
    const auto find = [&](const Layout& wanted) {
      return std::ranges::find(forms, wanted, &Form::layout);
    };
    if (const auto found = find(layout); found != forms.end())
      return Reshape(found->tensor, shape);
    const auto whole = find(std::nullopt);
    const Form from = whole == forms.end() ? forms.front() : *whole;
    const Node& producer = graph_.producer(value);
    const Tensor tensor =
        producer.Is(OpCode::kFill)
            ? Full(from.tensor, {from.tensor.dtype(), shape},
                   producer.attributes.Float("value"))
            : Reshape(Reshard(ranks_, from.tensor, from.layout, layout), shape);
    forms.push_back({layout, tensor});
    return tensor;
  }

  Tensor Whole(ValueId value) {
    return Get(value, std::nullopt, ShapeOf(value));
  }

  Tensor Get(ValueId value, const TensorCut& cut) {
    if (cut.broadcast.empty()) return Get(value, cut.layout, cut.shape);
    const Tensor whole = Broadcast(Whole(value), cut.broadcast);
    return Reshape(Reshard(ranks_, whole, std::nullopt, cut.layout), cut.shape);
  }

  void Define(ValueId value, const Layout& layout, Tensor tensor) {
    forms_[value] = {{layout, tensor}};
  }

  // Defines a value of which each rank has one term.
  void DefineSum(ValueId value, Tensor term) {
    const Split split = tokens_[value].value_or(
        Split::Of(1, term.elements(), 1, ranks_.size()));
    Define(value, split, SumToParts(ranks_, term, split));
  }

  void EmitParameter(const Node& node, const ParameterView& parameter) {
    const Shape& shape = ShapeOf(parameter.value);
    if (const auto chosen = widths_.values.find(parameter.value);
        !task_.is_pinned && chosen != widths_.values.end()) {
      const AxisRange range = AxisRange::Of(shape, chosen->second);
      task_.result.parameters[parameter.name] = {
          {{task_.axis},
           static_cast<int8_t>(range.first),
           static_cast<int16_t>(range.before)},
          parameter.name};
    }
    const SplitParameter* own = task_.Find(parameter.name);
    if (own == nullptr) return EmitWhole(node);
    const WeightSplit& split = own->split;
    EmitPart(graph_, node, split, task_.mesh, rewriter_);
    const int64_t outer =
        Elements({shape.begin(), shape.begin() + split.axis}) * split.runs;
    Define(parameter.value,
           Split::Of(outer, Elements(shape) / outer, 1, ranks_.size()),
           rewriter_[parameter.value]);
  }

  void EmitWhole(const Node& node) {
    std::vector<Tensor> inputs;
    for (const ValueId input : node.inputs) {
      NoteGather(node, input);
      inputs.push_back(Whole(input));
    }
    // Every rank reports the same, and reports are summed.
    if (node.Is(OpCode::kReport))
      inputs[0] = inputs[0] / static_cast<double>(ranks_.size());
    rewriter_.Copy(node, inputs);
    for (const ValueId output : node.outputs)
      Define(output, std::nullopt, rewriter_[output]);
  }

  // A gather of one number for each token, such as its loss, is no news.
  void NoteGather(const Node& node, ValueId input) const {
    const Layout& layout = forms_[input].front().layout;
    if (!layout || node.outputs.empty() ||
        AxisRange::Of(ShapeOf(input), *layout).last + 1 ==
            std::ssize(ShapeOf(input)))
      return;
    task_.NoteWhole(DescribeAlike(node),
                    node.op->axes
                        ? "it mixes tokens, and has no other axis to split"
                        : "it has no axis rule");
  }

  void EmitCut(const Node& node, const NodeCut& cut) {
    std::vector<Tensor> inputs;
    inputs.reserve(node.inputs.size());
    for (size_t i = 0; i < node.inputs.size(); ++i)
      inputs.push_back(Get(node.inputs[i], cut.operands[i]));
    Types types = graph_.types(node.outputs);
    for (size_t i = 0; i < types.size(); ++i)
      types[i].shape = cut.results[i].shape;
    Attributes attributes = node.attributes;
    if (node.Is(OpCode::kSlice)) ScaleSlice(types[0], attributes);
    if (Draws(node))
      KeepDraws(node, *cut.results[0].layout, inputs.back(), attributes);

    const std::vector<Tensor> results =
        rewriter_.builder().Add(node.op->name, inputs, attributes, types);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      Define(node.outputs[i], cut.results[i].layout,
             i < results.size() ? results[i] : Tensor());
    }
    if (cut.sums() && !results.empty()) DefineSum(node.outputs[0], results[0]);
  }

  static void ScaleSlice(const TensorType& result, Attributes& attributes) {
    const int64_t size = result.dim(attributes.Int("axis"));
    attributes.Set("start",
                   attributes.Int("start") / (attributes.Int("size") / size));
    attributes.Set("size", size);
  }

  static bool Draws(const Node& node) {
    return node.Is("dropout") || (node.Is(OpCode::kAttention) &&
                                  node.attributes.Float("dropout") != 0);
  }

  // Tells a random op where its part lies, so that its masks stay the same.
  void KeepDraws(const Node& node, const Split& split, Tensor& key,
                 Attributes& attributes) const {
    const TensorType& whole = graph_.type(node.outputs[0]);
    int64_t run = split.share() * split.inner;
    if (node.Is(OpCode::kAttention)) {
      // From elements of [batch, length, heads, size] to heads.
      const int64_t row = whole.elements() / whole.dim(0);
      run /= whole.dim(3) * (run < row ? 1 : whole.dim(1));
    } else if (attributes.Int("whole") == 0) {
      attributes.Set("whole", whole.elements());
    }
    std::vector<int64_t> cuts = attributes.Ints("cuts");
    cuts.insert(cuts.end(), {split.parts, run});
    attributes.Set("cuts", std::move(cuts));
    key = Concat({key, ranks_.Index(key)}, 0);
  }

  bool HasSplitTable(const Node& node) const {
    if (!node.Is("embedding")) return false;
    const Layout& table = forms_[node.inputs[0]].front().layout;
    return table && SplitsFirstAxis(ShapeOf(node.inputs[0]), *table);
  }

  void EmitOverVocabulary(const Node& node) {
    const ValueId value = node.inputs[0];
    const Split split = node.Is(OpCode::kCrossEntropy)
                            ? widths_.values.at(value)
                            : *forms_[value].front().layout;
    Attributes attributes = node.attributes;
    attributes.Set(kVocabularyAttribute, ranks_.name());
    const Tensor part = Get(value, split, PartShape(ShapeOf(value), split));
    DefineSum(node.outputs[0],
              rewriter_.builder().AddOne(
                  node.op->name, {part, Whole(node.inputs[1])}, attributes));
  }

  // Each rank sorts its own tokens, and runs all the experts on those.
  void EmitForExperts(const Node& node, const Node& sort) {
    const TensorType& ids = graph_.type(sort.inputs[0]);
    const int64_t tokens = CeilDiv(ids.elements() / ids.dim(-1), ranks_.size());
    const bool reads_tokens =
        &node == &sort || node.Is("dispatch") || node.Is("combine");
    std::vector<Tensor> inputs;
    for (const ValueId input : node.inputs) {
      if (regions_.IsInside(input)) {
        inputs.push_back(forms_[input].front().tensor);
      } else if (reads_tokens) {
        inputs.push_back(
            Get(input, ByRows(input), {tokens, ShapeOf(input).back()}));
      } else {
        inputs.push_back(Whole(input));
      }
    }
    if (regions_.IsGrouped(node) && task_.axis == MeshAxis::kTensor &&
        task_.mesh.degrees.expert == 1) {
      task_.NoteWhole("the experts' weights",
                      "it is parallel.expert that splits them");
    }
    const std::vector<Tensor> results =
        rewriter_.builder().Add(node.op->name, inputs, node.attributes,
                                WithRows(graph_, node, tokens * ids.dim(-1)));
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const ValueId output = node.outputs[i];
      Define(output, node.Is("combine") ? ByRows(output) : std::nullopt,
             i < results.size() ? results[i] : Tensor());
    }
  }

  const Graph& graph_;
  const AxisTask& task_;
  Collectives ranks_;
  NodeCutter cutter_;
  ExpertRegions regions_;
  SplitWidths widths_;
  std::vector<bool> weights_;
  Rewriter rewriter_;
  // By old value. A value's first form is the one that its node made.
  std::vector<std::vector<Form>> forms_;
  std::vector<Layout> tokens_;
};

}  // namespace

absl::Status SplitTokens(Graph& graph, const AxisTask& task) {
  return TokenSplitter(graph, task).Run();
}

}  // namespace shardwright

#include "shardwright/ir/sample_check.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/ir/axes.h"
#include "shardwright/ir/linear_attention.h"
#include "shardwright/ir/op.h"
#include "shardwright/ir/op_registry.h"

namespace shardwright {
namespace {

// The sample that each element of a tensor belongs to: element e belongs to
// cycle[e / stride % cycle.size()]. The form is canonical, so equal maps
// compare equal. With an empty cycle the elements belong to no sample that is
// known.
struct Owners {
  int64_t stride = 1;
  std::vector<int> cycle;

  // From the owner of each run of `stride` elements.
  static Owners Of(const std::vector<int>& runs, int64_t stride) {
    size_t repeat = runs.size();
    for (size_t i = 1; i < runs.size(); ++i) {
      if (runs[i] != runs[i - 1]) repeat = std::gcd(repeat, i);
    }
    std::vector<int> cycle;
    for (size_t i = 0; i < runs.size(); i += repeat) cycle.push_back(runs[i]);
    size_t period = 1;
    while (cycle.size() % period != 0 ||
           !std::equal(cycle.begin() + static_cast<int64_t>(period),
                       cycle.end(), cycle.begin()))
      ++period;
    cycle.resize(period);
    return {period == 1 ? 1 : stride * static_cast<int64_t>(repeat), cycle};
  }

  bool known() const { return !cycle.empty(); }
  bool varies() const { return cycle.size() > 1; }
  int At(int64_t element) const {
    return cycle[element / stride % std::ssize(cycle)];
  }
  bool operator==(const Owners&) const = default;
};

int64_t StrideOf(const Shape& shape, int64_t axis) {
  return Elements({shape.begin() + axis + 1, shape.end()});
}

// The one axis along which owners that vary do so, if there is one.
std::optional<int> SampleAxis(const Owners& owners, const Shape& shape) {
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const int64_t stride = StrideOf(shape, axis);
    if (owners.stride % stride == 0 &&
        stride * shape[axis] % (owners.stride * std::ssize(owners.cycle)) == 0)
      return axis;
  }
  return std::nullopt;
}

// Only positions keep the sequences of a row apart, so a recurrent op that has
// none may not run along samples.
AxisLabels LabelSampleAxes(const Graph& graph, const Node& node) {
  AxisLabels labels = LabelAxes(graph, node);
  if (!IsRecurrent(node) || node.attributes.Bool("packed")) return labels;
  for (auto* tensors : {&labels.operands, &labels.results}) {
    for (std::vector<int>& axes : *tensors)
      std::ranges::replace_if(axes, AxisLabels::IsSequence, AxisLabels::kWhole);
  }
  return labels;
}

class SampleTracker {
 public:
  explicit SampleTracker(const Graph& graph)
      : graph_(graph),
        owners_(graph.value_count()),
        mixed_by_(graph.value_count()) {}

  void Set(ValueId value, Owners owners) { owners_[value] = std::move(owners); }
  const Owners& owners(ValueId value) const { return owners_[value]; }
  // The first node on the way to a value that mixed samples, or null.
  const Node* mixed_by(ValueId value) const { return mixed_by_[value]; }

  void Visit(const Node& node) {
    const Node* culprit = nullptr;
    for (const ValueId input : node.inputs) {
      if (culprit == nullptr) culprit = mixed_by_[input];
    }
    if (culprit == nullptr && !Propagate(node)) culprit = &node;
    for (const ValueId output : node.outputs) mixed_by_[output] = culprit;
  }

 private:
  const Shape& ShapeOf(ValueId value) const { return graph_.type(value).shape; }

  // Gives the node's results their owners. False if it mixes samples.
  bool Propagate(const Node& node) {
    if (node.aliasing() == Aliasing::kView) {
      if (Elements(ShapeOf(node.inputs[0])) ==
          Elements(ShapeOf(node.outputs[0])))
        Set(node.outputs[0], owners_[node.inputs[0]]);
      return true;
    }
    if (!node.op->axes) {
      if (!node.inputs.empty() && !node.outputs.empty() && IsCustom(*node.op) &&
          ShapeOf(node.inputs[0]) == ShapeOf(node.outputs[0]))
        Set(node.outputs[0], owners_[node.inputs[0]]);
      return true;
    }
    if ((node.Is(OpCode::kSlice) || node.Is(OpCode::kConcat)) &&
        CutsAlongSamples(node)) {
      Rearrange(node);
      return true;
    }
    return FollowRule(node);
  }

  bool CutsAlongSamples(const Node& node) const {
    return std::ranges::none_of(node.inputs, [&](ValueId input) {
      return owners_[input].varies() &&
             SampleAxis(owners_[input], ShapeOf(input)) !=
                 node.attributes.Int("axis");
    });
  }

  // Slices or joins the operands' owners as the node does their elements.
  void Rearrange(const Node& node) {
    const int64_t axis = node.attributes.Int("axis");
    const int64_t stride = StrideOf(ShapeOf(node.outputs[0]), axis);
    std::vector<int> runs;
    for (const ValueId input : node.inputs) {
      if (!owners_[input].known()) return;
      for (int64_t i = 0; i < ShapeOf(input)[axis]; ++i)
        runs.push_back(owners_[input].At(i * stride));
    }
    if (node.Is(OpCode::kSlice)) {
      runs.erase(runs.begin(), runs.begin() + node.attributes.Int("start"));
      runs.resize(node.attributes.Int("size"));
    }
    Set(node.outputs[0], Owners::Of(runs, stride));
  }

  bool FollowRule(const Node& node) {
    const AxisLabels labels = LabelSampleAxes(graph_, node);
    // The operands' owners by index along the axis with `label`. Owners that do
    // not vary have no such axis.
    std::optional<std::pair<std::optional<int>, Owners>> common;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      Owners along = owners_[node.inputs[i]];
      if (!along.known()) continue;
      std::optional<int> label;
      if (along.varies()) {
        const Shape& shape = ShapeOf(node.inputs[i]);
        const std::optional<int> axis = SampleAxis(along, shape);
        if (!axis) return true;
        label = labels.operands[i][*axis];
        along.stride /= StrideOf(shape, *axis);
      }
      if (label == AxisLabels::kWhole ||
          (common && *common != std::pair(label, along)))
        return false;
      common = {label, along};
    }
    if (!common) return true;
    const auto& [label, along] = *common;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      Owners owners = along;
      if (label) {
        const std::vector<int>& axes = labels.results[i];
        const auto axis = std::ranges::find(axes, *label);
        if (axis == axes.end() && i == 0) return false;  // It is summed over.
        if (axis == axes.end()) continue;
        owners.stride *=
            StrideOf(ShapeOf(node.outputs[i]), axis - axes.begin());
      }
      Set(node.outputs[i], owners);
    }
    return true;
  }

  const Graph& graph_;
  // By value.
  std::vector<Owners> owners_;
  std::vector<const Node*> mixed_by_;
};

}  // namespace

absl::Status CheckSamplesStayApart(const Graph& graph, int64_t samples,
                                   std::span<const ValueId> inputs,
                                   std::span<const ValueId> results) {
  std::vector<int> each(samples);
  std::iota(each.begin(), each.end(), 0);
  const auto in_order = [&](ValueId value) {
    return Owners::Of(each, graph.type(value).elements() / samples);
  };
  SampleTracker tracker(graph);
  for (const ValueId input : inputs) tracker.Set(input, in_order(input));
  for (const Node& node : graph.nodes()) tracker.Visit(node);
  for (const ValueId result : results) {
    if (const Node* culprit = tracker.mixed_by(result)) {
      return Invalid(Describe(*culprit),
                     ": mixes the samples of a micro-batch, so the result "
                     "would change with batch.micro and ranks; each sample's "
                     "loss and outputs must come from that sample alone");
    }
    if (tracker.owners(result).known() &&
        tracker.owners(result) != in_order(result)) {
      return Invalid(Describe(graph.producer(result)),
                     ": gives a loss or an output whose samples are not in "
                     "their order along axis 0");
    }
  }
  return absl::OkStatus();
}

}  // namespace shardwright

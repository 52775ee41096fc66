#include <algorithm>
#include <map>
#include <vector>

#include "shardwright/base/integer.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/joined.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/passes/fusion/fuser.h"
#include "shardwright/passes/slice/regions.h"
#include "shardwright/passes/slice/slice.h"

namespace shardwright {
namespace {

// Each slice reads the weights again and adds to their gradients. With this
// many rows, that hides behind the arithmetic.
int64_t LeastSliceRows(DeviceKind device) {
  return device == DeviceKind::kCuda ? 4096 : 256;
}
// With so many slices, attention needs more memory than an MLP does. More would
// only make the program longer.
constexpr int64_t kMaxSlices = 8;

// Emits one region, slice after slice.
class Slicer {
 public:
  Slicer(const Graph& graph, const Region& region, int64_t rows, Fuser& fuser)
      : graph_(graph), region_(region), rows_(rows), fuser_(fuser) {}

  void Run(int slices) {
    // Slices begin on multiples of 8 rows, so that they stay aligned.
    const int64_t most = RoundUp(CeilDiv(rows_, slices), 8);
    for (first_ = 0; first_ < rows_; first_ += most) {
      count_ = std::min(most, rows_ - first_);
      slice_.clear();
      for (const auto& [position, split] : region_.nodes)
        Emit(graph_.nodes()[position], split);
    }
    for (const auto& [value, parts] : parts_) {
      fuser_.At(graph_.producer(value));
      fuser_.Map(value, Concat(parts, 0));
    }
    for (const auto& [value, sum] : sums_) {
      const DType dtype = graph_.type(value).dtype;
      fuser_.At(graph_.producer(value));
      fuser_.Map(value, sum.dtype() == dtype ? sum : Cast(sum, dtype));
    }
    for (const int position : region_.followers)
      fuser_.Copy(graph_.nodes()[position]);
  }

 private:
  // The present slice of an old value.
  Tensor RowsOf(ValueId value) {
    const TensorType& whole = graph_.type(value);
    const TensorType type = SliceType(whole, rows_, count_);
    const ValueId root = fuser_.Root(value);
    Tensor& rows = slice_[root];
    if (!rows.valid()) {
      rows = Apply("view", fuser_[root], {},
                   {{"offset", first_ * (whole.elements() / rows_)}}, {type});
    }
    return rows.shape() == type.shape ? rows : Reshape(rows, type.shape);
  }

  void Emit(const Node& node, const RowSplit& split) {
    fuser_.At(node);
    std::vector<Tensor> inputs;
    inputs.reserve(node.inputs.size());
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId input = node.inputs[i];
      inputs.push_back(split.by_rows[i] ? RowsOf(input) : fuser_[input]);
    }
    if (split.sums) return AddToSum(node, inputs);

    Attributes attributes = node.attributes;
    if (node.Is("dropout")) {
      // Its mask depends on each element's place in the whole tensor.
      const int64_t elements = graph_.type(node.outputs[0]).elements();
      attributes.Set("whole", std::max(elements, attributes.Int("whole")));
      attributes.Set("offset", first_ * (elements / rows_));
    }
    Types types = graph_.types(node.outputs);
    for (TensorType& type : types) type = SliceType(type, rows_, count_);
    const std::vector<Tensor> results =
        fuser_.builder().Add(node.op->name, inputs, attributes, types);
    for (size_t i = 0; i < results.size(); ++i) {
      const ValueId value = node.outputs[i];
      slice_[value] = results[i];
      if (region_.escaping.contains(value))
        parts_[value].emplace_back(Reshape(results[i], {count_, -1}));
    }
  }

  // A matmul adds to the sum itself, so a weight's gradient has one buffer.
  void AddToSum(const Node& node, std::vector<Tensor>& inputs) {
    Tensor& sum = sums_[node.outputs[0]];
    if (node.Is(joined::kWeightGrad)) {
      const TensorType type{DType::kF32, graph_.type(node.outputs[0]).shape};
      sum = sum.valid()
                ? Apply(joined::kWeightGradPlus, sum, inputs, node.attributes)
                : fuser_.builder().AddOne(node.op->name, inputs,
                                          node.attributes, {type});
      return;
    }
    Attributes attributes = node.attributes;
    const std::optional<MatmulForm> matmul = AsMatmul(node);
    if (matmul && sum.valid()) {
      if (matmul->addend) inputs.erase(inputs.begin());
      inputs.insert(inputs.begin(), sum);
      attributes.Set("addend", true);
    }
    const Tensor part = fuser_.builder().AddOne(node.op->name, inputs,
                                                attributes, {{DType::kF32}});
    sum = matmul || !sum.valid() ? part : sum + part;
  }

  const Graph& graph_;
  const Region& region_;
  int64_t rows_;
  Fuser& fuser_;
  // The rows of the present slice.
  int64_t first_ = 0;
  int64_t count_ = 0;
  // By old value: its present slice, its slices so far, and its sum so far.
  std::map<ValueId, Tensor> slice_;
  std::map<ValueId, std::vector<Operand>> parts_;
  std::map<ValueId, Tensor> sums_;
};

absl::StatusOr<bool> RunSliceSequence(Graph& graph,
                                      const PassContext& context) {
  const DecisionTable& decisions = context.decisions;
  const int64_t rows = decisions.slices() > 1 ? TokenRows(graph) : 0;
  if (rows < 2) return false;
  Fuser fuser(graph);
  std::vector<Region> regions = FindRegions(graph, fuser, rows);
  std::erase_if(regions, [&](const Region& region) {
    return decisions.recomputation(region.block) != Recomputation::kFull;
  });
  if (regions.empty()) return false;

  std::vector<bool> in_region(graph.node_count());
  std::map<int, const Region*> by_end;
  for (const Region& region : regions) {
    int end = region.nodes.rbegin()->first;
    for (const auto& [position, split] : region.nodes)
      in_region[position] = true;
    for (const int position : region.followers) {
      in_region[position] = true;
      end = std::max(end, position);
    }
    by_end[end] = &region;
  }
  for (int position = 0; position < graph.node_count(); ++position) {
    if (const auto found = by_end.find(position); found != by_end.end()) {
      Slicer(graph, *found->second, rows, fuser).Run(decisions.slices());
    } else if (!in_region[position]) {
      fuser.Copy(graph.nodes()[position]);
    }
  }
  return fuser.Finish();
}

}  // namespace

Pass SliceSequence() {
  return {.name = "slice_sequence",
          .run = RunSliceSequence,
          .optional = true,
          .follows_plan = true};
}

int SlicesFor(const Graph& graph, DeviceKind device) {
  return static_cast<int>(std::clamp<int64_t>(
      TokenRows(graph) / LeastSliceRows(device), 1, kMaxSlices));
}

}  // namespace shardwright

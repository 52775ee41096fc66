// The ranks of an expert group gather each other's tokens, each runs its own
// experts on those that chose them, and a reduce-scatter adds the results up.
// Every shape is static, and no routing can overflow one, so no token is
// dropped.

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/ir/collectives.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/limits.h"
#include "shardwright/ir/nf4.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/passes/partition/expert_regions.h"
#include "shardwright/passes/partition/split_axis.h"

namespace shardwright {
namespace {

// The operands of a grouped node that come from outside its region.
ValueList ExpertWeights(const Node& node, const ExpertRegions& regions) {
  ValueList weights;
  for (const ValueId input : node.inputs) {
    if (!regions.IsInside(input)) weights.push_back(input);
  }
  return weights;
}

// Splits the weights of one grouped node, or says why it cannot.
absl::Status SplitWeightsOf(const Graph& graph, const ValueList& weights,
                            int64_t experts, int parts, SplitParameters& to) {
  const bool is_stack = std::ssize(weights) != experts;
  const int64_t own = experts / parts;
  for (int64_t i = 0; i < std::ssize(weights); ++i) {
    const Node& node = graph.producer(weights[i]);
    const auto parameter = AsParameter(node);
    const auto first =
        AsParameter(graph.producer(weights[is_stack ? i : i % own]));
    if (!parameter || !first ||
        (is_stack && graph.type(weights[i]).dim(0) != experts))
      return Invalid("their weights are not read directly");
    if (!node.attributes.String(nf4::kStorageAttribute).empty())
      return Invalid("quantised weights share their scales");
    if (parameter->trainable != first->trainable)
      return Invalid("only some of them are frozen");
    const SplitParameter split{
        {{MeshAxis::kExpert}, is_stack ? int8_t{0} : WeightSplit::kSeparate},
        first->name,
        is_stack ? 0 : static_cast<int>(i / own)};
    if (to.try_emplace(parameter->name, split).first->second != split)
      return Invalid("several of them share a weight");
  }
  return absl::OkStatus();
}

absl::StatusOr<SplitParameters> SplitExpertWeights(const Graph& graph,
                                                   const ExpertRegions& regions,
                                                   int parts) {
  if (regions.has_irregular())
    return Invalid("they do more than work on each row with its own weights");
  SplitParameters splits;
  std::vector<int> other_uses = graph.UseCounts();
  for (const Node& node : graph.nodes()) {
    if (!regions.IsGrouped(node)) continue;
    const ValueList weights = ExpertWeights(node, regions);
    for (const ValueId weight : weights) --other_uses[weight];
    SW_RETURN_IF_ERROR(SplitWeightsOf(
        graph, weights, regions.SortOf(node)->attributes.Int("groups"), parts,
        splits));
  }
  for (const Node& node : graph.nodes()) {
    const auto parameter = AsParameter(node);
    if (parameter && splits.contains(parameter->name) &&
        other_uses[parameter->value] > 0)
      return Invalid("other ops read their weights too");
  }
  return splits;
}

class ExpertSplitter {
 public:
  ExpertSplitter(Graph& graph, const AxisTask& task,
                 const ExpertRegions& regions)
      : graph_(graph),
        task_(task),
        regions_(regions),
        ranks_(task.mesh, {task.axis}),
        rewriter_(graph) {}

  absl::Status Run() {
    for (const Node& node : graph_.nodes()) {
      rewriter_.At(node);
      const Node* sort = regions_.SortOf(node);
      if (const auto parameter = AsParameter(node)) {
        EmitParameter(node, task_.Find(parameter->name));
      } else if (sort == nullptr) {
        rewriter_.Copy(node);
      } else if (sort == &node) {
        EmitSort(node);
      } else {
        EmitOnRows(node, *sort);
      }
    }
    return rewriter_.Finish().status();
  }

 private:
  void EmitParameter(const Node& node, const SplitParameter* own) {
    if (own == nullptr) return rewriter_.Copy(node);
    if (own->part == 0)
      EmitPart(graph_, node, own->split, task_.mesh, rewriter_);
  }

  // [..., width] -> [the tokens of all the ranks, width]
  Tensor Gathered(ValueId value) {
    const TensorType& type = graph_.type(value);
    const Shape shape = {type.elements() / type.dim(-1) * ranks_.size(),
                         type.dim(-1)};
    const Node& producer = graph_.producer(value);
    if (producer.Is(OpCode::kFill)) {
      return Full(rewriter_[value], {type.dtype, shape},
                  producer.attributes.Float("value"));
    }
    return Reshape(ranks_.AllGather(rewriter_[value]), shape);
  }

  // Every rank sorts all the choices, and keeps the range of its own experts.
  void EmitSort(const Node& node) {
    std::vector<Tensor> sorted = rewriter_.builder().Add(
        node.op->name, {Gathered(node.inputs[0])}, node.attributes);
    if (sorted.empty()) return;
    const Tensor offsets = ranks_.OwnBounds(sorted[1]);
    rewriter_.Map(node.outputs[0], Apply("select_ids", sorted[0], {offsets},
                                         {{"other", int64_t{kNoSlot}}}));
    rewriter_.Map(node.outputs[1], offsets);
  }

  void EmitOnRows(const Node& node, const Node& sort) {
    const bool reads_tokens = node.Is("dispatch") || node.Is("combine");
    std::vector<Tensor> inputs;
    for (const ValueId input : node.inputs) {
      const auto parameter = AsParameter(graph_.producer(input));
      const SplitParameter* own =
          parameter ? task_.Find(parameter->name) : nullptr;
      if (own != nullptr && own->part > 0) continue;
      inputs.push_back(reads_tokens && !regions_.IsInside(input)
                           ? Gathered(input)
                           : rewriter_[input]);
    }
    Attributes attributes = node.attributes;
    if (attributes.Find("parts") != nullptr)
      attributes.Set("parts", ranks_.size());
    const int64_t rows = graph_.type(sort.inputs[0]).elements() * ranks_.size();
    Tensor result = rewriter_.builder().AddOne(
        node.op->name, inputs, attributes, WithRows(graph_, node, rows));
    if (node.Is("combine")) {
      result = Reshape(ranks_.ReduceScatter(result),
                       graph_.type(node.outputs[0]).shape);
    }
    rewriter_.Map(node.outputs[0], result);
  }

  const Graph& graph_;
  const AxisTask& task_;
  const ExpertRegions& regions_;
  Collectives ranks_;
  Rewriter rewriter_;
};

}  // namespace

absl::Status SplitExperts(Graph& graph, const AxisTask& task) {
  const ExpertRegions regions(graph, NodeCutter(graph));
  absl::StatusOr<SplitParameters> splits =
      SplitExpertWeights(graph, regions, task.degree());
  if (!task.is_pinned) {
    if (!splits.ok()) {
      task.NoteWhole("the experts", std::string(splits.status().message()));
      return absl::OkStatus();
    }
    task.result.parameters.merge(*splits);
    return ExpertSplitter(graph, task, regions).Run();
  }
  const auto is_split = [&](const auto& entry) {
    return task.Find(entry.first) != nullptr;
  };
  if (std::ranges::none_of(task.result.parameters, is_split))
    return absl::OkStatus();
  if (!splits.ok() || !std::ranges::all_of(*splits, is_split)) {
    return Invalid(
        "the model's programs do not use their experts alike; set "
        "parallel.expert=1");
  }
  return ExpertSplitter(graph, task, regions).Run();
}

}  // namespace shardwright

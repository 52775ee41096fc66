#include "shardwright/passes/partition/partition.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "shardwright/base/status.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/op.h"
#include "shardwright/ir/state.h"
#include "shardwright/passes/partition/split_axis.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright {
namespace {

// Repeats each key or value head, until the ranks divide them. One head is
// gathered as it is.
Tensor RepeatHeads(Tensor x, int64_t ranks) {
  const int64_t heads = x.dim(2);
  if (heads == 1 || heads % ranks == 0) return x;
  Shape shape = {x.dim(0), x.dim(1), heads, 1, x.dim(3)};
  const Tensor apart = Reshape(x, shape);
  shape[3] = ranks / std::gcd(heads, ranks);
  return Reshape(Broadcast(apart, shape), {x.dim(0), x.dim(1), -1, x.dim(3)});
}

// Readies attention for splitting, and drops dead code, which would otherwise
// hold a width whole.
absl::Status Prepare(Graph& graph, int64_t ranks) {
  std::vector<bool> live(graph.node_count());
  for (int position = graph.node_count() - 1; position >= 0; --position) {
    const Node& node = graph.nodes()[position];
    if (node.outputs.empty() || node.op->has_effect) live[position] = true;
    if (!live[position]) continue;
    for (const ValueId input : node.inputs) live[graph.position(input)] = true;
  }
  Rewriter rewriter(graph);
  for (int position = 0; position < graph.node_count(); ++position) {
    const Node& node = graph.nodes()[position];
    if (!live[position]) continue;
    rewriter.At(node);
    std::vector<Tensor> inputs = rewriter.InputsOf(node);
    if (node.Is(OpCode::kAttention) && inputs[0].dim(2) % ranks == 0) {
      for (const int i : {1, 2}) inputs[i] = RepeatHeads(inputs[i], ranks);
    }
    rewriter.Copy(node, inputs);
  }
  return rewriter.Finish().status();
}

}  // namespace

void EmitPart(const Graph& graph, const Node& parameter,
              const WeightSplit& split, const Mesh& mesh, Rewriter& rewriter) {
  TensorType type = graph.type(parameter.outputs[0]);
  type.shape = PartShape(type.shape, split, mesh);
  Attributes attributes = parameter.attributes;
  attributes.Set("split", Name(split.group));
  attributes.Set("split_axis", int64_t{split.axis});
  attributes.Set("split_runs", int64_t{split.runs});
  rewriter.Map(parameter.outputs[0],
               rewriter.builder().AddOne("parameter", {}, attributes, {type}));
}

absl::StatusOr<Partitioning> Partition(Graph& graph, const Mesh& mesh,
                                       const SplitParameters* pinned) {
  Partitioning result;
  if (pinned != nullptr) result.parameters = *pinned;
  if (mesh.ranks_per_batch() * mesh.degrees.expert == 1) return result;
  SW_RETURN_IF_ERROR(Prepare(graph, mesh.ranks_per_batch()));
  // Each step splits what the one before left to a rank.
  for (const MeshAxis axis :
       {MeshAxis::kContext, MeshAxis::kTensor, MeshAxis::kExpert}) {
    const AxisTask task{mesh, axis, pinned != nullptr, result};
    if (task.degree() == 1) continue;
    SW_RETURN_IF_ERROR(WithContext(axis == MeshAxis::kExpert
                                       ? SplitExperts(graph, task)
                                       : SplitTokens(graph, task),
                                   absl::StrCat("parallel.", Name(axis))));
  }
  return result;
}

PartitionLimits PartitionLimits::Of(const Graph& graph) {
  PartitionLimits limits;
  for (const Node& node : graph.nodes()) {
    if (node.Is(OpCode::kAttention)) {
      limits.heads = std::gcd(limits.heads, graph.type(node.inputs[0]).dim(2));
    } else if (node.Is("sort_by_group")) {
      limits.experts = std::gcd(limits.experts, node.attributes.Int("groups"));
    }
  }
  return limits;
}

}  // namespace shardwright

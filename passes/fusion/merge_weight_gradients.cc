#include <algorithm>
#include <utility>
#include <vector>

#include "shardwright/ir/joined.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/passes/fusion/fusion.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright {
namespace {

// Whether two values are views of the same elements, with the same type.
bool AreSameElements(const Graph& graph, ValueId a, ValueId b) {
  const auto start = [&](ValueId value) {
    int64_t offset = 0;
    for (; graph.producer(value).Is(OpCode::kView);
         value = graph.producer(value).inputs[0]) {
      offset += ViewOffset(graph.producer(value));
    }
    return std::pair(value, offset);
  };
  return graph.type(a) == graph.type(b) && start(a) == start(b);
}

// Whether `next` does what `last` does, for the columns that follow.
bool Continues(const Graph& graph, const Node& last, const Node& next) {
  const TensorType& result = graph.type(last.outputs.back());
  return next.op == last.op && next.metadata == last.metadata &&
         last.outputs.size() == 1 &&
         next.attributes.Int("first") ==
             last.attributes.Int("first") + result.dim(0) &&
         graph.type(next.outputs[0]).dtype == result.dtype &&
         AreSameElements(graph, next.inputs.end()[-2], last.inputs.end()[-2]) &&
         AreSameElements(graph, next.inputs.back(), last.inputs.back());
}

// Returns runs of positions, each with only views of other values in between.
std::vector<std::vector<int>> FindJoinedRuns(const Graph& graph) {
  std::vector<std::vector<int>> runs;
  bool open = false;
  for (int position = 0; position < graph.node_count(); ++position) {
    const Node& node = graph.nodes()[position];
    const auto is_of_run = [&](ValueId input) {
      return std::ranges::count(runs.back(), graph.position(input)) > 0;
    };
    if (open && std::ranges::any_of(node.inputs, is_of_run)) open = false;
    if (node.Is(OpCode::kView)) continue;
    if (!open || !Continues(graph, graph.nodes()[runs.back().back()], node)) {
      open = node.Is(joined::kWeightGrad) || node.Is(joined::kWeightGradAdd);
      if (open) runs.emplace_back();
    }
    if (open) runs.back().push_back(position);
  }
  std::erase_if(runs, [](const auto& run) { return run.size() == 1; });
  return runs;
}

absl::StatusOr<bool> RunMergeWeightGradients(Graph& graph,
                                             const PassContext& context) {
  if (context.target.device != DeviceKind::kCuda) return false;
  const std::vector<std::vector<int>> runs = FindJoinedRuns(graph);
  if (runs.empty()) return false;
  std::vector<const std::vector<int>*> run_of(graph.node_count());
  for (const std::vector<int>& run : runs) {
    for (const int position : run) run_of[position] = &run;
  }

  Rewriter rewriter(graph);
  for (int position = 0; position < graph.node_count(); ++position) {
    const std::vector<int>* run = run_of[position];
    if (run == nullptr) rewriter.Copy(graph.nodes()[position]);
    if (run == nullptr || position != run->back()) continue;
    Node merged = graph.nodes()[run->front()];
    for (size_t i = 1; i < run->size(); ++i) {
      const Node& part = graph.nodes()[(*run)[i]];
      merged.inputs.insert(merged.inputs.end() - 2, part.inputs.begin(),
                           part.inputs.end() - 2);
      merged.outputs.insert(merged.outputs.end(), part.outputs.begin(),
                            part.outputs.end());
    }
    rewriter.Copy(merged);
  }
  return rewriter.Finish();
}

}  // namespace

Pass MergeWeightGradients() {
  return {"merge_weight_gradients", RunMergeWeightGradients, /*optional=*/true};
}

}  // namespace shardwright

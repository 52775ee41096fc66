#include <algorithm>
#include <vector>

#include "shardwright/passes/fusion/fuser.h"
#include "shardwright/passes/fusion/fusion.h"
#include "shardwright/passes/rewrite/activations.h"

namespace shardwright {
namespace {

// By position: the forward nodes to repeat before that node.
std::vector<std::vector<int>> FindRepeats(const Graph& graph,
                                          const Fuser& fuser) {
  const Activations activations(graph);
  const auto is_backward = [&](int position) {
    return graph.nodes()[position].metadata.phase == Phase::kBackward;
  };
  std::vector<bool> repeated(graph.node_count());
  const auto is_kept = [&](ValueId value) {
    return activations.saved(activations.viewed(value)) &&
           !repeated[fuser.Position(value)] &&
           activations.weight(value) == nullptr;
  };
  std::vector<std::vector<int>> repeats(graph.node_count());
  for (int position = 0; position < graph.node_count(); ++position) {
    const Node& node = graph.nodes()[position];
    if (!node.op->elementwise || is_backward(position) ||
        !std::ranges::all_of(node.inputs, is_kept)) {
      continue;
    }
    const std::vector<int>& readers = fuser.Readers(node.outputs[0]);
    const auto first = std::ranges::find_if(readers, is_backward);
    if (first == readers.end()) continue;
    repeated[position] = std::all_of(first, readers.end(), [&](int reader) {
      return graph.nodes()[reader].op->elementwise;
    });
    if (repeated[position]) repeats[*first].push_back(position);
  }
  return repeats;
}

absl::StatusOr<bool> RunRecomputeElementwise(Graph& graph,
                                             const PassContext& /*context*/) {
  Fuser fuser(graph);
  const std::vector<std::vector<int>> repeats = FindRepeats(graph, fuser);
  if (std::ranges::all_of(repeats, &std::vector<int>::empty)) return false;
  for (int position = 0; position < graph.node_count(); ++position) {
    const Node& node = graph.nodes()[position];
    for (const int source : repeats[position]) {
      Node again = graph.nodes()[source];
      again.metadata = node.metadata;
      fuser.Copy(again);
    }
    fuser.Copy(node);
  }
  return fuser.Finish();
}

}  // namespace

Pass RecomputeElementwise() {
  return {"recompute_elementwise", RunRecomputeElementwise, /*optional=*/true};
}

}  // namespace shardwright

#include <algorithm>
#include <string>
#include <vector>

#include "shardwright/passes/rewrite/activations.h"
#include "shardwright/passes/rewrite/rewrite.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright {
namespace {

absl::StatusOr<bool> RunRecompute(Graph& graph, const PassContext& context) {
  std::vector<bool> missing =
      Activations(graph).Dropped([&](const std::string& block) {
        return context.decisions.recomputation(block);
      });
  if (std::ranges::count(missing, true) == 0) return false;

  Rewriter rewriter(graph);
  for (const Node& node : graph.nodes()) {
    // Each value is made again just before its first backward reader.
    std::vector<int> needed;
    ValueList wanted;
    if (node.metadata.phase != Phase::kForward) wanted = node.inputs;
    while (!wanted.empty()) {
      const int position = graph.position(wanted.back());
      wanted.pop_back();
      if (!missing[position]) continue;
      missing[position] = false;
      needed.push_back(position);
      const ValueList& inputs = graph.nodes()[position].inputs;
      wanted.insert(wanted.end(), inputs.begin(), inputs.end());
    }
    std::ranges::sort(needed);
    for (const int position : needed) {
      Node again = graph.nodes()[position];
      again.metadata.phase = Phase::kRecompute;
      rewriter.Copy(again);
    }
    rewriter.Copy(node);
  }
  return rewriter.Finish();
}

}  // namespace

Pass Recompute() {
  return {.name = "recompute", .run = RunRecompute, .follows_plan = true};
}

}  // namespace shardwright

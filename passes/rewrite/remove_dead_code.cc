#include <algorithm>
#include <vector>

#include "shardwright/ir/op.h"
#include "shardwright/passes/rewrite/rewrite.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright {
namespace {

absl::StatusOr<bool> RunRemoveDeadCode(Graph& graph,
                                       const PassContext& /*context*/) {
  std::vector<bool> live(graph.node_count());
  for (int position = graph.node_count() - 1; position >= 0; --position) {
    const Node& node = graph.nodes()[position];
    if (node.op->has_effect || node.aliasing() == Aliasing::kOverwrites) {
      live[position] = true;
    }
    if (!live[position]) continue;
    for (const ValueId input : node.inputs) live[graph.position(input)] = true;
  }
  if (std::ranges::count(live, false) == 0) return false;

  Rewriter rewriter(graph);
  for (int position = 0; position < graph.node_count(); ++position) {
    if (live[position]) rewriter.Copy(graph.nodes()[position]);
  }
  return rewriter.Finish();
}

}  // namespace

Pass RemoveDeadCode() {
  return {"remove_dead_code", RunRemoveDeadCode, /*optional=*/true};
}

}  // namespace shardwright

#include <algorithm>

#include "shardwright/ir/op.h"
#include "shardwright/passes/offload/offload.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright {
namespace {

bool IsCopy(const Node& node) { return node.op->kind == OpKind::kMove; }

absl::StatusOr<bool> RunOverlapCopies(Graph& graph,
                                      const PassContext& /*context*/) {
  if (std::ranges::none_of(graph.nodes(), IsCopy)) return false;
  Rewriter rewriter(graph);
  for (const Node& node : graph.nodes()) {
    if (IsCopy(node)) {
      Node copy = node;
      copy.metadata.stream = Route::Of(node.attributes).stream();
      rewriter.Copy(copy);
    } else {
      rewriter.Copy(node);
    }
  }
  return rewriter.Finish();
}

}  // namespace

Pass OverlapCopies() {
  return {"overlap_copies", RunOverlapCopies, /*optional=*/true};
}

}  // namespace shardwright

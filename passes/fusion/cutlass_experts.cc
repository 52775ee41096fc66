#include <string>

#include "shardwright/kernels/catalog/products.h"
#include "shardwright/passes/fusion/fusion.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright {
namespace {

absl::StatusOr<bool> RunCutlassExperts(Graph& graph,
                                       const PassContext& context) {
  if (context.target.device != DeviceKind::kCuda) return false;
  Rewriter rewriter(graph);
  for (Node node : graph.nodes()) {
    if (node.op->family == OpFamily::kGroupedMatmul &&
        catalog::IsCutlassFaster(SignatureOf(graph, node), context.target)) {
      node.attributes.Set("kernel", std::string(catalog::kCutlass));
    }
    rewriter.Copy(node);
  }
  return rewriter.Finish();
}

}  // namespace

Pass CutlassExperts() {
  return {"cutlass_experts", RunCutlassExperts, /*optional=*/true};
}

}  // namespace shardwright

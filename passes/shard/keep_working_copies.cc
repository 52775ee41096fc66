#include <string>
#include <vector>

#include "shardwright/ir/node_views.h"
#include "shardwright/ir/op.h"
#include "shardwright/passes/rewriter.h"
#include "shardwright/passes/shard/shard.h"

namespace shardwright {
namespace {

// Whether `node` casts an fp32 master to the compute type, and a copy may be
// kept.
bool CastsMaster(const Graph& graph, const Node& node,
                 const PassContext& context) {
  if (!node.Is(OpCode::kCast) ||
      graph.type(node.inputs[0]).dtype != DType::kF32 ||
      graph.type(node.outputs[0]).dtype != context.compute) {
    return false;
  }
  const auto source = AsState(graph.producer(node.inputs[0]));
  // Only the program that updates the weights can keep a copy fresh.
  return source && source->slot == kMasterSlot &&
         (context.state == nullptr ||
          context.state->Find(source->parameter, kWorkingSlot) != nullptr);
}

absl::StatusOr<bool> RunKeepWorkingCopies(Graph& graph,
                                          const PassContext& context) {
  if (context.compute == DType::kF32) return false;
  Rewriter rewriter(graph);
  // The working copy of each old value that is a master.
  std::vector<Tensor> copies(graph.value_count());
  for (const Node& node : graph.nodes()) {
    if (CastsMaster(graph, node, context)) {
      Tensor& copy = copies[node.inputs[0]];
      if (!copy.valid()) {
        Attributes attributes = graph.producer(node.inputs[0]).attributes;
        attributes.Set("slot", std::string(kWorkingSlot));
        rewriter.At(node);
        copy = rewriter.builder().AddOne("state", {}, attributes,
                                         graph.types(node.outputs));
      }
      rewriter.Map(node.outputs[0], copy);
      continue;
    }
    rewriter.Copy(node);
    if (node.aliasing() != Aliasing::kOverwrites) continue;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (const Tensor copy = copies[node.inputs[i]]; copy.valid()) {
        copies[node.outputs[i]] =
            Apply("cast_into", copy, {rewriter[node.outputs[i]]});
      }
    }
  }
  return rewriter.Finish();
}

}  // namespace

Pass KeepWorkingCopies() {
  return {"keep_working_copies", RunKeepWorkingCopies, /*optional=*/true};
}

}  // namespace shardwright

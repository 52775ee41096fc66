#include <algorithm>
#include <string>
#include <vector>

#include "shardwright/ir/fp8.h"
#include "shardwright/passes/offload/copies.h"
#include "shardwright/passes/offload/offload.h"
#include "shardwright/passes/rewrite/activations.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright {
namespace {

// By value.
std::vector<bool> Leaving(const Graph& graph, const Activations& activations,
                          const DecisionTable& decisions) {
  std::vector<bool> leaving(graph.value_count());
  std::vector<bool> read_last(graph.value_count());
  std::vector<ValueId> saved;  // The latest first.
  int64_t bytes = 0;
  for (int position = graph.node_count() - 1; position >= 0; --position) {
    const Node& node = graph.nodes()[position];
    const std::string* block = activations.block(position);
    if (block == nullptr) continue;
    if (activations.InLastSegment(position)) {
      for (const ValueId input : node.inputs) {
        read_last[activations.viewed(input)] = true;
      }
      continue;
    }
    // A scale is too small to be worth two copies.
    if (!Computes(node) || node.Is(fp8::kScaleOp)) continue;
    for (const ValueId output : node.outputs) {
      if (!activations.saved(output) || read_last[output]) continue;
      saved.push_back(output);
      bytes += graph.type(output).bytes();
    }
  }
  // The window may have been sized for weights that dwarf the activations.
  int64_t room = std::min(decisions.transfers().copy_window, bytes / 4);
  for (const ValueId value : saved) {
    room -= graph.type(value).bytes();
    leaving[value] = room < 0 && decisions.offloaded(
                                     *activations.block(graph.position(value)));
  }
  return leaving;
}

absl::StatusOr<bool> RunOffloadActivations(Graph& graph,
                                           const PassContext& context) {
  if (!context.decisions.OffloadsActivations()) return false;
  const Activations activations(graph);
  const std::vector<bool> leaving =
      Leaving(graph, activations, context.decisions);

  Rewriter rewriter(graph);
  std::vector<Tensor> away(graph.value_count());
  std::vector<Tensor> back(graph.value_count());
  for (const Node& node : graph.nodes()) {
    rewriter.At(node);
    std::vector<Tensor> inputs = rewriter.InputsOf(node);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const ValueId root = activations.viewed(node.inputs[i]);
      if (!leaving[root] || node.metadata.phase == Phase::kForward) continue;
      if (!back[root].valid()) {
        back[root] = Move(away[root], {Tier::kHost, Tier::kDevice});
      }
      inputs[i] = ViewAs(graph, node.inputs[i], back[root]);
    }
    rewriter.Copy(node, inputs);
    for (const ValueId output : node.outputs) {
      if (!leaving[output]) continue;
      away[output] = Move(rewriter[output], {Tier::kDevice, Tier::kHost});
    }
  }
  return rewriter.Finish();
}

}  // namespace

Pass OffloadActivations() {
  return {.name = "offload_activations",
          .run = RunOffloadActivations,
          .follows_plan = true};
}

}  // namespace shardwright

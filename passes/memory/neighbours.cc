#include "shardwright/passes/memory/neighbours.h"

#include <cstdint>
#include <set>
#include <span>

#include "absl/functional/function_ref.h"
#include "shardwright/ir/joined.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/ir/op.h"

namespace shardwright {
namespace {

// The lists of a node's values that its kernel can take as one tensor each.
std::vector<std::span<const ValueId>> PartsOf(const Node& node) {
  if (node.op->family != OpFamily::kMatmul || !joined::IsProduct(node.op->name))
    return {};
  if (joined::IsWeightGrad(node.op->name)) return {node.outputs};
  const bool has_biases =
      node.Is(joined::kMatmul) && node.attributes.Bool("bias");
  const std::span<const ValueId> inputs = node.inputs;
  const size_t count = joined::WeightCount(inputs.size(), has_biases);
  return {inputs.subspan(1, count), inputs.subspan(1 + count)};
}

// `home_of` numbers the memory that a value fills exactly, or gives kNone. The
// first node to ask for a neighbour gets it.
std::vector<std::vector<int>> FindNeighbours(
    const Graph& graph, absl::FunctionRef<int(ValueId)> home_of) {
  std::vector<std::vector<int>> runs;
  std::set<int> taken;
  std::vector<int> run;
  const auto close = [&] {
    if (run.size() > 1) runs.push_back(run);
    if (run.size() == 1) taken.erase(run.front());
    run.clear();
  };
  for (const Node& node : graph.nodes()) {
    for (const std::span<const ValueId> parts : PartsOf(node)) {
      for (const ValueId part : parts) {
        const int home = home_of(part);
        if (home != Liveness::kNone &&
            graph.type(part).bytes() % joined::kAlignment == 0 &&
            taken.insert(home).second) {
          run.push_back(home);
        } else {
          close();
        }
      }
      close();
    }
  }
  return runs;
}

}  // namespace

std::vector<std::vector<ValueId>> NeighbouringState(const Graph& graph) {
  return FindNeighbours(graph, [&](ValueId part) {
    ValueId whole = part;
    while (graph.producer(whole).Is(OpCode::kView))
      whole = graph.producer(whole).inputs[0];
    const auto state = AsState(graph.producer(whole));
    return state && state->tier == Tier::kDevice &&
                   graph.type(whole).bytes() == graph.type(part).bytes()
               ? whole
               : Liveness::kNone;
  });
}

std::vector<std::vector<int>> NeighbouringBuffers(const Graph& graph,
                                                  const Liveness& liveness) {
  return FindNeighbours(graph, [&](ValueId part) {
    const int buffer = liveness.places[part].buffer;
    return buffer != Liveness::kNone &&
                   liveness.buffers[buffer].bytes == graph.type(part).bytes()
               ? buffer
               : Liveness::kNone;
  });
}

}  // namespace shardwright

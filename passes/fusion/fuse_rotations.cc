#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "shardwright/passes/fusion/fuser.h"
#include "shardwright/passes/fusion/fusion.h"

namespace shardwright {
namespace {

// The position at which two rotations can both run, if they can be one node.
std::optional<int> PlaceOfRotations(const Graph& graph, const Fuser& fuser,
                                    int first, int second) {
  const Node& a = graph.nodes()[first];
  const Node& b = graph.nodes()[second];
  if (a.attributes != b.attributes || a.metadata.phase != b.metadata.phase ||
      fuser.Root(a.inputs[1]) != fuser.Root(b.inputs[1]) ||
      graph.type(a.inputs[1]) != graph.type(b.inputs[1]) ||
      graph.type(a.inputs[0]).dim(-1) != graph.type(b.inputs[0]).dim(-1) ||
      graph.type(a.inputs[0]).dtype != graph.type(b.inputs[0]).dtype) {
    return std::nullopt;
  }
  if (fuser.Position(b.inputs[0]) < first) return first;
  const std::vector<int>& readers = fuser.Readers(a.outputs[0]);
  if (readers.empty() || readers.front() > second) return second;
  return std::nullopt;
}

// Only the first result can lie over its operand, so that is the larger.
void EmitRotations(const Graph& graph, Fuser& fuser, const Node* q,
                   const Node* k) {
  if (graph.type(q->inputs[0]).elements() < graph.type(k->inputs[0]).elements())
    std::swap(q, k);
  fuser.At(*q);
  fuser.Emit(
      "rope_pair",
      fuser.InputsOf({.inputs = {q->inputs[0], k->inputs[0], q->inputs[1]}}),
      q->attributes, {q->outputs[0], k->outputs[0]});
}

absl::StatusOr<bool> RunFuseRotations(Graph& graph,
                                      const PassContext& context) {
  if (context.target.device != DeviceKind::kCuda) return false;
  Fuser fuser(graph);
  const std::vector<Node>& nodes = graph.nodes();
  std::map<int, std::pair<int, int>> pairs;  // By where they run.
  std::vector<bool> paired(nodes.size());
  int single = -1;  // The latest rotation, if it has no partner.
  for (int position = 0; position < graph.node_count(); ++position) {
    if (!nodes[position].Is("rope")) continue;
    const int first = std::exchange(single, position);
    if (first < 0) continue;
    if (const auto place = PlaceOfRotations(graph, fuser, first, position)) {
      pairs[*place] = {first, position};
      paired[first] = paired[position] = true;
      single = -1;
    }
  }
  if (pairs.empty()) return false;
  for (int position = 0; position < graph.node_count(); ++position) {
    if (const auto found = pairs.find(position); found != pairs.end()) {
      const auto [first, second] = found->second;
      EmitRotations(graph, fuser, &nodes[first], &nodes[second]);
    } else if (!paired[position]) {
      fuser.Copy(nodes[position]);
    }
  }
  return fuser.Finish();
}

}  // namespace

Pass FuseRotations() {
  return {"fuse_rotations", RunFuseRotations, /*optional=*/true};
}

}  // namespace shardwright

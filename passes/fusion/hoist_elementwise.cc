#include <algorithm>
#include <vector>

#include "shardwright/passes/fusion/fuser.h"
#include "shardwright/passes/fusion/fusion.h"

namespace shardwright {
namespace {

// Whether `node` may stand right behind `producer`, which makes its operand
// `value`. It then ends that value's life, so no more memory is held.
bool CanFollow(const Graph& graph, const Fuser& fuser, const Node& node,
               ValueId value) {
  const Node& producer = fuser.Producer(value);
  return producer.op->elementwise && fuser.HasOneReader(value) &&
         producer.metadata.phase == node.metadata.phase &&
         producer.metadata.module == node.metadata.module &&
         graph.type(node.outputs[0]).bytes() <= graph.type(value).bytes();
}

absl::StatusOr<bool> RunHoistElementwise(Graph& graph,
                                         const PassContext& /*context*/) {
  Fuser fuser(graph);
  // By position: where a node goes, and the nodes that go there.
  std::vector<int> place(graph.node_count());
  std::vector<std::vector<int>> placed(graph.node_count());
  int last_overwrite = -1;
  // The position of the latest node that no chain can take.
  int last_other = -1;
  bool moved = false;
  for (int position = 0; position < graph.node_count(); ++position) {
    const Node& node = graph.nodes()[position];
    place[position] = position;
    if (node.op->elementwise) {
      const ValueId newest = std::ranges::max(node.inputs, {}, [&](ValueId x) {
        return std::pair(place[fuser.Position(x)], fuser.Position(x));
      });
      const int ready = place[fuser.Position(newest)];
      if (last_overwrite < ready && ready < last_other &&
          CanFollow(graph, fuser, node, newest)) {
        place[position] = ready;
        moved = true;
      }
    } else if (!fuser.IsReshape(node)) {
      last_other = position;
      if (node.aliasing() == Aliasing::kOverwrites) last_overwrite = position;
    }
    placed[place[position]].push_back(position);
  }
  if (!moved) return false;
  for (const std::vector<int>& positions : placed) {
    for (const int position : positions) fuser.Copy(graph.nodes()[position]);
  }
  return fuser.Finish();
}

}  // namespace

Pass HoistElementwise() {
  return {"hoist_elementwise", RunHoistElementwise, /*optional=*/true};
}

}  // namespace shardwright

#include "shardwright/ir/links.h"

#include <algorithm>

#include "shardwright/base/integer.h"

namespace shardwright {

GroupSpread GroupSpread::Of(const Mesh& mesh, RankGroup group,
                            int ranks_per_node) {
  GroupSpread spread{.size = mesh.Size(group),
                     .ranks_per_node = std::min(ranks_per_node, mesh.ranks)};
  spread.local = spread.size;
  if (spread.ranks_per_node == mesh.ranks) return spread;
  // Where a degree does not divide a node, the node's last rank is in a group
  // that straddles two. The other groups wait for that one.
  for (const int rank : {0, spread.ranks_per_node - 1}) {
    int local = 0;
    while (local < spread.size &&
           mesh.Member(group, rank, local) < spread.ranks_per_node)
      ++local;
    spread.local = std::min(spread.local, local);
  }
  spread.nodes = static_cast<int>(CeilDiv(spread.size, spread.local));
  return spread;
}

LinkLoad LinkLoad::Of(CollectiveKind kind, int64_t bytes,
                      const GroupSpread& spread) {
  // An all-reduce is a reduce-scatter and a gather.
  const double whole =
      static_cast<double>(bytes) * (kind == CollectiveKind::kAllReduce ? 2 : 1);
  if (spread.size == 1) return {.inside_bytes = whole};
  const double size = spread.size;
  const double local = spread.local;
  const double node = spread.ranks_per_node;
  // Each hop of a ring carries all but one rank's share, and the ring leaves a
  // node once. In an all-to-all, each rank sends straight to each other.
  const bool is_ring = kind != CollectiveKind::kAllToAll;
  const double ring = (size - 1) / size;
  LinkLoad load;
  if (spread.local > 1) {
    const double sent = is_ring ? ring : (local - 1) / size;
    load.inside_bytes = whole * std::min(1.0, sent / ((node - 1) / node));
  }
  if (spread.nodes > 1) {
    load.between_bytes =
        whole * node * (is_ring ? ring / local : (size - local) / size);
  }
  return load;
}

}  // namespace shardwright

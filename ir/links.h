// What a collective sends over a machine's two levels of link. The cost model
// prices it, and the throttle takes that long.

#ifndef SHARDWRIGHT_IR_LINKS_H_
#define SHARDWRIGHT_IR_LINKS_H_

#include <cstdint>

#include "shardwright/ir/mesh.h"

namespace shardwright {

enum class CollectiveKind : uint8_t {
  kAllGather,
  kReduceScatter,
  kAllReduce,
  kAllToAll
};

// How a group lies over the nodes, which hold consecutive ranks.
struct GroupSpread {
  static GroupSpread Of(const Mesh& mesh, RankGroup group, int ranks_per_node);

  int size = 1;
  int local = 1;  // Its members in one node.
  int nodes = 1;
  int ranks_per_node = 1;
};

// Dividing each of these by its link's rate gives the time that it takes.
struct LinkLoad {
  // `bytes` are those of the whole tensors.
  static LinkLoad Of(CollectiveKind kind, int64_t bytes,
                     const GroupSpread& spread);

  // The rate inside a node is that of a gather among all its ranks, in bytes of
  // the whole tensor.
  double inside_bytes = 0;
  // What leaves each node, for all the groups that have a member there.
  double between_bytes = 0;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_LINKS_H_

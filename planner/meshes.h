#ifndef SHARDWRIGHT_PLANNER_MESHES_H_
#define SHARDWRIGHT_PLANNER_MESHES_H_

#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/ir/mesh.h"
#include "shardwright/ir/target.h"
#include "shardwright/passes/partition/partition.h"

namespace shardwright {

// Lists the meshes that have the pinned degrees and are worth trying. In the
// first, each other degree is 1. A pinned degree that the ranks or the model
// rule out is refused, with the degrees that would work.
absl::StatusOr<std::vector<Degrees>> ListMeshes(const PinnedDegrees& pinned,
                                                const PartitionLimits& limits,
                                                int ranks, int ranks_per_node);

// The target as that mesh. On CUDA its groups' communicators reserve memory.
Target OnMesh(Target target, const Degrees& degrees);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLANNER_MESHES_H_

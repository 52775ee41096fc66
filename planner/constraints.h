// What a plan may not change, and may not exceed.

#ifndef SHARDWRIGHT_PLANNER_CONSTRAINTS_H_
#define SHARDWRIGHT_PLANNER_CONSTRAINTS_H_

#include <cstdint>
#include <limits>
#include <optional>
#include <set>
#include <string>

#include "shardwright/ir/tier.h"

namespace shardwright {

inline constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max();

// The memory that a rank may offload to.
struct OffloadCapacity {
  int64_t host_bytes = kNoLimit;
  int64_t disk_bytes = 0;
  // The most for the host and the other tiers that are the same RAM.
  int64_t ram_bytes = kNoLimit;
  bool device_is_ram = false;
  bool disk_is_ram = false;

  int64_t InRam(const TierBytes& bytes) const {
    return bytes.host + (device_is_ram ? bytes.device : 0) +
           (disk_is_ram ? bytes.disk : 0);
  }
  bool Holds(const TierBytes& bytes) const {
    return bytes.host <= host_bytes && bytes.disk <= disk_bytes &&
           InRam(bytes) <= ram_bytes;
  }
};

// What the user has pinned. The rest is the planner's to choose.
struct Constraints {
  std::optional<int> stage;
  std::optional<bool> recompute;
  std::optional<int64_t> gather_bucket;
  std::optional<int64_t> reduce_bucket;
  // The parameters whose reductions are deferred, if the stage is not pinned.
  std::optional<std::set<std::string>> reduced_once;

  std::optional<Tier> optimizer;
  std::optional<Tier> parameters;
  std::optional<Tier> activations;
  std::optional<Tier> update;
  std::optional<Tier> gradients;

  OffloadCapacity capacity;

  bool Fits(const TierBytes& bytes, int64_t device_bytes) const {
    return bytes.device <= device_bytes && capacity.Holds(bytes);
  }
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLANNER_CONSTRAINTS_H_

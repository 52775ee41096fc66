// The tensors that last from step to step: what each is for, its type, and how
// it is split over the ranks.

#ifndef SHARDWRIGHT_IR_STATE_H_
#define SHARDWRIGHT_IR_STATE_H_

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "shardwright/base/integer.h"
#include "shardwright/ir/mesh.h"
#include "shardwright/ir/tier.h"
#include "shardwright/ir/type.h"

namespace shardwright {

// A parameter that trains has an fp32 master, the slots that its optimizer
// names, and under mixed precision a working copy: the master in the compute
// type. A frozen one has only the copy that the model reads.
inline constexpr std::string_view kMasterSlot = "master";
inline constexpr std::string_view kWorkingSlot = "working";
// An offloaded gradient has a fixed place too, though no step needs what the
// one before left there.
inline constexpr std::string_view kGradientSlot = "gradient";

// How a parameter's tensors lie over its sharers. Each is flattened and padded
// with zeros to a multiple of `shards`, and the r-th owns the r-th shard. With
// one shard, every rank has it all.
struct ShardLayout {
  int64_t elements = 0;
  int shards = 1;

  bool sharded() const { return shards > 1; }
  // Padding included.
  int64_t shard_elements() const { return CeilDiv(elements, shards); }
  int64_t padded_elements() const { return shard_elements() * shards; }
  // The parameter's elements that a rank owns, from begin() up to end().
  int64_t begin(int rank) const {
    return sharded() ? rank * shard_elements() : 0;
  }
  int64_t end(int rank) const {
    return std::clamp(elements, begin(rank), begin(rank) + shard_elements());
  }
};

// The shape of the parameter of which a rank has a part of this shape.
inline Shape WholeShape(Shape part, const WeightSplit& split,
                        const Mesh& mesh) {
  if (!split.group.empty() && split.axis != WeightSplit::kSeparate)
    part[split.axis] *= mesh.Size(split.group);
  return part;
}

// The inverse.
inline Shape PartShape(Shape whole, const WeightSplit& split,
                       const Mesh& mesh) {
  if (!split.group.empty() && split.axis != WeightSplit::kSeparate)
    whole[split.axis] /= mesh.Size(split.group);
  return whole;
}

// Where each rank keeps its state: the start of its arenas. All programs of one
// model share it.
struct StateLayout {
  struct Entry {
    TensorType type;
    int64_t offset = 0;
    Tier tier = Tier::kDevice;
  };

  // Null if there is no such tensor.
  const Entry* Find(std::string_view parameter, std::string_view slot) const {
    const auto found =
        entries.find({std::string(parameter), std::string(slot)});
    return found == entries.end() ? nullptr : &found->second;
  }

  // By parameter and slot.
  std::map<std::pair<std::string, std::string>, Entry> entries;
  TierBytes bytes;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_STATE_H_

// The tensors that last from step to step.
//
// A sharded parameter is flattened and padded with zeros to a multiple of the
// number of ranks, and rank r owns the r-th run. A replicated one is flattened.

#ifndef SHARDWRIGHT_IR_STATE_H_
#define SHARDWRIGHT_IR_STATE_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "shardwright/ir/tier.h"
#include "shardwright/ir/type.h"

namespace shardwright {

// A parameter has a master, the slots that its optimizer names, and under mixed
// precision a working copy: the master in the compute type.
inline constexpr std::string_view kMasterSlot = "master";
inline constexpr std::string_view kWorkingSlot = "working";
// An offloaded gradient has a fixed place too, though no step needs what the
// one before left there.
inline constexpr std::string_view kGradientSlot = "gradient";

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

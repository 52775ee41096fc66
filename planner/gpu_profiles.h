// The built-in profiles of machines with GPUs.

#ifndef SHARDWRIGHT_PLANNER_GPU_PROFILES_H_
#define SHARDWRIGHT_PLANNER_GPU_PROFILES_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardwright/passes/machine.h"

namespace shardwright {

// Nodes of eight H100 SXM cards.
MachineProfile H100Profile();

// Such as "h100".
std::vector<std::string> GpuProfileNames();
std::optional<MachineProfile> FindGpuProfile(std::string_view name);

// The profile of a card, by the name that its driver gives it. A card that has
// none gets that of the most similar one.
struct CardProfile {
  MachineProfile profile;
  bool is_own = false;
};
CardProfile ProfileOfCard(std::string_view card, int architecture);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLANNER_GPU_PROFILES_H_

#include "shardwright/nn/custom_optimizer.h"

#include <algorithm>
#include <array>
#include <utility>

#include "shardwright/base/registry.h"
#include "shardwright/base/status.h"
#include "shardwright/ir/state.h"

namespace shardwright::nn {
namespace {

using Shared = std::shared_ptr<const CustomOptimizer>;

Registry<Shared>& Registered() {
  static auto* const optimizers = new Registry<Shared>("optimizer");
  return *optimizers;
}

absl::Status Register(CustomOptimizer optimizer) {
  SW_RETURN_IF_ERROR(CheckOptimizer(optimizer));
  const std::string name = optimizer.name;
  return Registered().Add(
      name, std::make_shared<const CustomOptimizer>(std::move(optimizer)));
}

}  // namespace

absl::Status CheckOptimizer(const CustomOptimizer& optimizer) {
  const std::string& name = optimizer.name;
  SW_RETURN_IF_ERROR(CheckName("optimizer", name));
  if (std::ranges::count(kOptimizerNames, name) > 0)
    return Registered().Taken(name);
  if (!optimizer.rule) return Invalid("the optimizer '", name, "' has no rule");
  for (const std::string& slot : optimizer.slots) {
    SW_RETURN_IF_ERROR(CheckName("slot", slot));
    if (std::ranges::count(optimizer.slots, slot) > 1 || slot == kMasterSlot ||
        slot == kWorkingSlot || slot == kGradientSlot) {
      return Invalid("the optimizer '", name, "' has a slot '", slot,
                     "', and that name is taken");
    }
  }
  for (const std::string& key : optimizer.keys) {
    if (std::ranges::count(kRuleKeys, key) > 0) continue;
    return Invalid("the optimizer '", name, "' reads '", key,
                   "', which is none of ", absl::StrJoin(kRuleKeys, ", "));
  }
  return absl::OkStatus();
}

absl::Status RegisterOptimizer(CustomOptimizer optimizer, CallSite site) {
  return At(site, Register(std::move(optimizer)));
}

Shared FindOptimizer(std::string_view name) {
  const Shared* found = Registered().Find(name);
  return found == nullptr ? nullptr : *found;
}

std::vector<std::string> RegisteredOptimizers() { return Registered().Names(); }

}  // namespace shardwright::nn

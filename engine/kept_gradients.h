#ifndef SHARDWRIGHT_ENGINE_KEPT_GRADIENTS_H_
#define SHARDWRIGHT_ENGINE_KEPT_GRADIENTS_H_

#include <memory>
#include <string_view>

#include "shardwright/ir/optimizer.h"

namespace shardwright {

// No optimizer's slot can have this name.
inline constexpr std::string_view kKeptGradientSlot = "$gradient";

// Has `optimizer` copy each gradient to a slot of its own, so that it is
// planned, sharded and offloaded like the rest of the state. The copy has the
// loss scale in it, is not clipped, and is made in a skipped step too.
std::unique_ptr<Optimizer> KeepingGradients(
    std::unique_ptr<Optimizer> optimizer);

}  // namespace shardwright

#endif  // SHARDWRIGHT_ENGINE_KEPT_GRADIENTS_H_

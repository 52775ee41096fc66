#include "shardwright/train/engine/platform.h"

#include <array>
#include <utility>

namespace shardwright {
namespace {

const Platform*& Registered(DeviceKind kind) {
  static std::array<const Platform*, 2> platforms = {};
  return platforms[static_cast<int>(kind)];
}

}  // namespace

const Platform* RegisterPlatform(DeviceKind kind, const Platform* platform) {
  return std::exchange(Registered(kind), platform);
}

const Platform* FindPlatform(DeviceKind kind) { return Registered(kind); }

}  // namespace shardwright

#include "shardwright/platform/platform.h"

#include <array>
#include <utility>

namespace shardwright {
namespace {

const Platform*& Registered(DeviceKind kind) {
  static std::array<const Platform*, 2> platforms = {};
  return platforms[static_cast<int>(kind)];
}

absl::Status NeedsOneProcess() {
  return absl::InvalidArgumentError(
      "this device cannot run in several processes; start one");
}

}  // namespace

absl::StatusOr<Machine> Platform::DescribeOne(
    const ProcessPlacement& /*placement*/,
    std::optional<int> /*threads*/) const {
  return NeedsOneProcess();
}

absl::StatusOr<Backend> Platform::OpenOne(
    const Target& /*target*/, const ProcessPlacement& /*placement*/) const {
  return NeedsOneProcess();
}

absl::StatusOr<LaunchedJob*> Platform::Join(const Launcher& /*launcher*/,
                                            const std::string& /*folder*/,
                                            Seconds /*timeout*/) const {
  return NeedsOneProcess();
}

const Platform* RegisterPlatform(DeviceKind kind, const Platform* platform) {
  return std::exchange(Registered(kind), platform);
}

const Platform* FindPlatform(DeviceKind kind) { return Registered(kind); }

absl::StatusOr<const Platform*> RequirePlatform(DeviceKind kind) {
  if (const Platform* platform = FindPlatform(kind)) return platform;
  return absl::InvalidArgumentError(
      "device is cuda, but this program was built without CUDA; use "
      "device=cpu, or build it where there is a CUDA toolkit");
}

}  // namespace shardwright

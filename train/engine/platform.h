// Where devices, kernels and communicators are wired together.

#ifndef SHARDWRIGHT_TRAIN_ENGINE_PLATFORM_H_
#define SHARDWRIGHT_TRAIN_ENGINE_PLATFORM_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/ir/target.h"
#include "shardwright/runtime/backend.h"

namespace shardwright {

struct Machine {
  Target target;
  // The memory that one rank can have, target.reserved_bytes included. It comes
  // from what is installed, never from what is free.
  int64_t capacity_bytes = 0;
};

// A kind of device.
class Platform {
 public:
  virtual ~Platform() = default;

  // Resolves `auto` ranks and threads. Where there is no such device the error
  // is kInvalidArgument, and says why.
  virtual absl::StatusOr<Machine> Describe(
      std::optional<int> ranks, std::optional<int> threads) const = 0;

  // One backend per rank, for a target that Describe gave.
  virtual absl::StatusOr<std::vector<Backend>> Open(
      const Target& target) const = 0;
};

// Makes `platform` the one of its kind and returns the one before, or null. A
// platform's library calls this when it is loaded, so a program has the
// platforms that it links. Not thread-safe.
const Platform* RegisterPlatform(DeviceKind kind, const Platform* platform);

// Null if none is linked.
const Platform* FindPlatform(DeviceKind kind);

}  // namespace shardwright

#endif  // SHARDWRIGHT_TRAIN_ENGINE_PLATFORM_H_

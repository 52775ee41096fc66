#ifndef SHARDWRIGHT_IR_TARGET_H_
#define SHARDWRIGHT_IR_TARGET_H_

#include <cstdint>
#include <string_view>

#include "shardwright/ir/mesh.h"

namespace shardwright {

enum class DeviceKind : uint8_t { kCpu, kCuda };

constexpr std::string_view Name(DeviceKind device) {
  return device == DeviceKind::kCuda ? "cuda" : "cpu";
}

// What the compiler knows of the machine. It is plain data, so a program can be
// planned for a machine that is not there.
struct Target {
  DeviceKind device = DeviceKind::kCpu;
  int ranks = 1;
  // Compute threads per CPU rank.
  int threads = 1;
  // The part of each rank's budget that is not ours to lay out: on CUDA, the
  // context and the libraries' own buffers.
  int64_t reserved_bytes = 0;
  // The GPUs' compute capability, as in 89 for 8.9. It is 0 for the CPU.
  int architecture = 0;
  Degrees degrees;

  Mesh mesh() const { return {ranks, degrees}; }
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_TARGET_H_

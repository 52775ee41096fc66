// The memory-bound ops on the shapes of real models. The rig counts the bytes
// that their kernels move, and bench/kernels.cc times them.

#ifndef SHARDWRIGHT_CONFORMANCE_WORKLOADS_H_
#define SHARDWRIGHT_CONFORMANCE_WORKLOADS_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/ir/op.h"
#include "shardwright/runtime/device.h"
#include "shardwright/runtime/kernel.h"

namespace shardwright::conformance {

struct Workload {
  std::string op;
  Types inputs;
  Attributes attributes;
  Types declared;  // For an op that declares its results.
  // The values of integer operands, by operand. Any others are zeros.
  std::map<int, std::vector<int32_t>> integers;
  // The bytes of its operands and results that the op has no need to touch,
  // such as the rows of a table that no id names.
  int64_t unneeded_bytes = 0;
  std::string remark;  // What sets it apart from others of its op and shape.
};

// Rows have their real lengths, and there are enough of them for about
// `elements` elements in a tensor.
std::vector<Workload> MemoryBoundWorkloads(int64_t elements);

// A workload with its operands, its results and its workspace in one
// allocation.
struct PlacedWorkload {
  std::string title;
  Signature signature;
  // One read of each operand and one write of each result.
  int64_t least_bytes = 0;
  Memory allocation;
  std::span<std::byte> memory;
  KernelCall call;
};

absl::StatusOr<PlacedWorkload> Place(const Workload& workload,
                                     const Target& target, Device& device,
                                     Stream& stream);

}  // namespace shardwright::conformance

#endif  // SHARDWRIGHT_CONFORMANCE_WORKLOADS_H_

// The back ends' description of themselves: which kernel an op gets on a
// target, the workspace that it needs, and how fast it is. This is plain
// arithmetic on shapes, so a step can be planned for a machine that is not
// there. The kernel libraries bind what it names.

#ifndef SHARDWRIGHT_KERNELS_CATALOG_CATALOG_H_
#define SHARDWRIGHT_KERNELS_CATALOG_CATALOG_H_

#include <cstdint>
#include <string_view>

#include "shardwright/ir/op.h"
#include "shardwright/ir/target.h"

namespace shardwright::catalog {

// The part of a processor that does a kernel's arithmetic.
enum class Unit : uint8_t {
  kFloat32,      // It runs at the machine profile's fp32 rate.
  kCpuNarrow,    // The CPU's 16-bit rate.
  kTensorCores,  // The GPU's 16-bit rate.
};

struct KernelChoice {
  // Set for the ops of a family. Other ops have one kernel, which waits for
  // memory.
  std::string_view name;
  Unit unit = Unit::kFloat32;
  // The share of a large matmul's rate on that unit which the kernel reaches.
  // It is above 1 for fp8.
  double efficiency = 1;
  int64_t workspace_bytes = 0;
  // Whether it leaves tensor cores idle although its operands have 16 bits.
  bool slow_path = false;
};

KernelChoice ChooseKernel(const OpDef& op, const Signature& signature,
                          const Target& target);

}  // namespace shardwright::catalog

#endif  // SHARDWRIGHT_KERNELS_CATALOG_CATALOG_H_

// Kernels whose traffic is known, to check the count against.

#ifndef SHARDWRIGHT_TESTS_RIG_PROBES_H_
#define SHARDWRIGHT_TESTS_RIG_PROBES_H_

#include <cstddef>
#include <vector>

#include "shardwright/kernels/cuda/binders.h"
#include "shardwright/tests/rig/traffic.h"

namespace shardwright::rig {

inline constexpr size_t kProbeBytes = 1 << 20;

struct Probe {
  const char* name;
  cuda::Bound kernel;
  Traffic expected;
};

std::vector<Probe> Probes(Stream& stream, std::byte* memory);

}  // namespace shardwright::rig

#endif  // SHARDWRIGHT_TESTS_RIG_PROBES_H_

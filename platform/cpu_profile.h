// The profile of a CPU that has not been calibrated.

#ifndef SHARDWRIGHT_PLATFORM_CPU_PROFILE_H_
#define SHARDWRIGHT_PLATFORM_CPU_PROFILE_H_

#include <cstdint>

#include "shardwright/passes/machine.h"

namespace shardwright {

// The instructions that matmuls use, slowest first.
enum class CpuLevel : uint8_t { kAvx2, kAvx512, kAvx512Bf16 };

// A processor without AVX2 counts as kAvx2.
CpuLevel LevelOfThisCpu();

// Gives a profile the matmul rates of a core of that level. They are constants
// and not timings, so that the same command makes the same plan on every run.
void SetCpuRates(CpuLevel level, MachineProfile& profile);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLATFORM_CPU_PROFILE_H_

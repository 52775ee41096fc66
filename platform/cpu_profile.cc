#include "shardwright/platform/cpu_profile.h"

#include "shardwright/kernels/cpu/processor.h"

namespace shardwright {

CpuLevel LevelOfThisCpu() {
  if (cpu::HasBf16Dots()) return CpuLevel::kAvx512Bf16;
  return cpu::HasAvx512() ? CpuLevel::kAvx512 : CpuLevel::kAvx2;
}

void SetCpuRates(CpuLevel level, MachineProfile& profile) {
  profile.fp32_flops = level == CpuLevel::kAvx2 ? 80e9 : 120e9;
  // A dot product of pairs does twice the work of a fused multiply-add. Without
  // it, bf16 is widened and multiplied as fp32.
  profile.bf16_flops =
      profile.fp32_flops * (level == CpuLevel::kAvx512Bf16 ? 2 : 1);
}

}  // namespace shardwright

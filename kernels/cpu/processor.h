// What this processor's products can use. oneDNN is asked, so that
// ONEDNN_MAX_CPU_ISA steers its kernels and ours alike.

#ifndef SHARDWRIGHT_KERNELS_CPU_PROCESSOR_H_
#define SHARDWRIGHT_KERNELS_CPU_PROCESSOR_H_

namespace shardwright::cpu {

bool HasAvx2();
bool HasAvx512();
// AVX-512's dot product of bf16 pairs, as in Zen 4 and later.
bool HasBf16Dots();
// AVX-NE-CONVERT's loads that widen bf16, which only oneDNN uses.
bool HasBf16Loads();
// Intel's matrix unit, which only oneDNN uses.
bool HasAmx();

}  // namespace shardwright::cpu

#endif  // SHARDWRIGHT_KERNELS_CPU_PROCESSOR_H_

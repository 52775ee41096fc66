// For NVRTC alone: the 16-bit conversions, without the toolkit's headers, which
// need not be installed where a program runs.

#ifndef SHARDWRIGHT_KERNELS_CUDA_JIT_PTX_H_
#define SHARDWRIGHT_KERNELS_CUDA_JIT_PTX_H_

namespace shardwright::cuda::jit {

inline __device__ unsigned short ToBFloat16(float x) {
  unsigned short bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}

inline __device__ float FromBFloat16(unsigned short bits) {
  return __uint_as_float(static_cast<unsigned>(bits) << 16);
}

inline __device__ unsigned short ToFloat16(float x) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}

inline __device__ float FromFloat16(unsigned short bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}

}  // namespace shardwright::cuda::jit

#endif  // SHARDWRIGHT_KERNELS_CUDA_JIT_PTX_H_

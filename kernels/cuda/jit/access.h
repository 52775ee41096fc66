// For NVRTC alone: how generated kernels read and write tensors. Unlike in
// floats.h, the element types are known when they are compiled.

#ifndef SHARDWRIGHT_KERNELS_CUDA_JIT_ACCESS_H_
#define SHARDWRIGHT_KERNELS_CUDA_JIT_ACCESS_H_

#include "arguments.h"
#include "ptx.h"

namespace shardwright::cuda::jit {

// The element types, named as in the graph.
struct F32 {
  using Bits = float;
  static __device__ float Narrow(float x) { return x; }
  static __device__ float Widen(float x) { return x; }
};
struct Bf16 {
  using Bits = unsigned short;
  static __device__ Bits Narrow(float x) { return ToBFloat16(x); }
  static __device__ float Widen(Bits bits) { return FromBFloat16(bits); }
};
struct F16 {
  using Bits = unsigned short;
  static __device__ Bits Narrow(float x) { return ToFloat16(x); }
  static __device__ float Widen(Bits bits) { return FromFloat16(bits); }
};

template <typename T>
__device__ float Round(float x) {
  return T::Widen(T::Narrow(x));
}

using Values = float[kWidth];

// A thread's elements, as the 16-byte words that move them.
template <typename T>
struct Words {
  struct alignas(16) Word {
    unsigned at[4];
  };
  Word at[kWidth * sizeof(typename T::Bits) / 16];
};

inline __device__ bool IsWhole(const void* at, int count) {
  return count == kWidth && reinterpret_cast<Index>(at) % 16 == 0;
}

// With `Whole`, every thread's elements are known to be whole words. No branch
// then parts one operand's load from the next, so they are in flight together.
template <typename T, bool Whole = false>
__device__ void Load(const Operand& operand, Index i, int count, Values& to) {
  const auto* from = static_cast<const typename T::Bits*>(operand.data) + i;
  typename T::Bits bits[kWidth] = {};
  if (Whole || IsWhole(from, count)) {
    const Words<T> words = *reinterpret_cast<const Words<T>*>(from);
    memcpy(bits, &words, sizeof(bits));
  } else {
#pragma unroll
    for (int k = 0; k < kWidth; ++k) {
      if (k < count) bits[k] = from[k];
    }
  }
#pragma unroll
  for (int k = 0; k < kWidth; ++k) to[k] = T::Widen(bits[k]);
}

// The same for an operand that is broadcast.
template <typename T>
__device__ void Spread(const Operand& operand, Index i, int count, Values& to) {
  Index index = i / operand.repeat % operand.elements;
  if (operand.repeat == 1 && index + count <= operand.elements) {
    Load<T>(operand, index, count, to);
    return;
  }
  Index left = operand.repeat - (i % operand.repeat);
#pragma unroll
  for (int k = 0; k < kWidth; ++k) {
    to[k] = T::Widen(static_cast<const typename T::Bits*>(operand.data)[index]);
    if (--left > 0) continue;
    left = operand.repeat;
    if (++index == operand.elements) index = 0;
  }
}

template <typename T, bool Whole>
__device__ void Store(void* result, Index i, int count, const Values& from) {
  auto* to = static_cast<typename T::Bits*>(result) + i;
  typename T::Bits bits[kWidth];
#pragma unroll
  for (int k = 0; k < kWidth; ++k) bits[k] = T::Narrow(from[k]);
  if (Whole || IsWhole(to, count)) {
    Words<T> words;
    memcpy(&words, bits, sizeof(bits));
    *reinterpret_cast<Words<T>*>(to) = words;
    return;
  }
#pragma unroll
  for (int k = 0; k < kWidth; ++k) {
    if (k < count) to[k] = bits[k];
  }
}

}  // namespace shardwright::cuda::jit

#endif  // SHARDWRIGHT_KERNELS_CUDA_JIT_ACCESS_H_

// How kernels read and write float tensors: in fp32, four elements to a thread.

#ifndef SHARDWRIGHT_KERNELS_CUDA_FLOATS_H_
#define SHARDWRIGHT_KERNELS_CUDA_FLOATS_H_

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cmath>
#include <cstdint>

#include "shardwright/kernels/cuda/launch.h"

namespace shardwright::cuda {

inline constexpr int kQuad = 4;

// Four neighbouring elements.
template <typename T>
struct alignas(kQuad * sizeof(T)) QuadOf {
  T at[kQuad];
};
using Quad = QuadOf<float>;

inline __device__ Quad Splat(float x) { return {{x, x, x, x}}; }

// f of the quads' first elements, of their second elements, and so on.
template <typename F, typename... Quads>
__device__ Quad Map(const F& f, const Quads&... quads) {
  return {{f(quads.at[0]...), f(quads.at[1]...), f(quads.at[2]...),
           f(quads.at[3]...)}};
}

inline __device__ Quad operator+(const Quad& a, const Quad& b) {
  return Map([](float x, float y) { return x + y; }, a, b);
}
inline __device__ Quad operator-(const Quad& a, const Quad& b) {
  return Map([](float x, float y) { return x - y; }, a, b);
}
inline __device__ Quad operator*(const Quad& a, const Quad& b) {
  return Map([](float x, float y) { return x * y; }, a, b);
}
inline __device__ Quad operator-(const Quad& a, float b) {
  return a - Splat(b);
}
inline __device__ Quad operator*(const Quad& a, float b) {
  return a * Splat(b);
}
inline __device__ Quad Exp(const Quad& a) {
  return Map([](float x) { return expf(x); }, a);
}
inline __device__ float Total(const Quad& a) {
  return (a.at[0] + a.at[1]) + (a.at[2] + a.at[3]);
}

// An array of floats in device memory. The type is a run-time value: all
// threads branch the same way, and each kernel is compiled once.
class Floats {
 public:
  Floats() = default;
  __host__ __device__ Floats(void* data, DType dtype)
      : data_(data), dtype_(dtype) {}
  explicit Floats(const Buffer& buffer)
      : Floats(buffer.data, buffer.type.dtype) {}

  __device__ float operator[](int64_t i) const {
    if (dtype_ == DType::kF32) return As<float>()[i];
    return dtype_ == DType::kBF16 ? __bfloat162float(As<__nv_bfloat16>()[i])
                                  : __half2float(As<__half>()[i]);
  }

  __device__ void Set(int64_t i, float value) const {
    if (dtype_ == DType::kF32) {
      As<float>()[i] = value;
    } else if (dtype_ == DType::kBF16) {
      As<__nv_bfloat16>()[i] = __float2bfloat16_rn(value);
    } else {
      As<__half>()[i] = __float2half_rn(value);
    }
  }

  // Elements i to i + count - 1, then `padding`. A count below 1 touches
  // nothing.
  __device__ Quad Load(int64_t i, int count, float padding = 0) const {
    if (dtype_ == DType::kF32) return LoadAs(As<float>() + i, count, padding);
    return dtype_ == DType::kBF16
               ? LoadAs(As<__nv_bfloat16>() + i, count, padding)
               : LoadAs(As<__half>() + i, count, padding);
  }

  // Writes the first `count` of `values` from element i on.
  __device__ void Store(int64_t i, int count, const Quad& values) const {
    if (dtype_ == DType::kF32) {
      StoreAs(As<float>() + i, count, values);
    } else if (dtype_ == DType::kBF16) {
      StoreAs(As<__nv_bfloat16>() + i, count, values);
    } else {
      StoreAs(As<__half>() + i, count, values);
    }
  }

 private:
  template <typename T>
  __device__ T* As() const {
    return static_cast<T*>(data_);
  }

  // Whether one instruction can move all four. Views and shards may be aligned
  // only to an element.
  template <typename T>
  static __device__ bool IsWhole(const T* at, int count) {
    return count == kQuad &&
           reinterpret_cast<uintptr_t>(at) % sizeof(QuadOf<T>) == 0;
  }

  template <typename T>
  static __device__ Quad LoadAs(const T* from, int count, float padding) {
    if (IsWhole(from, count)) {
      const QuadOf<T> raw = *reinterpret_cast<const QuadOf<T>*>(from);
      return Map([](T x) { return static_cast<float>(x); }, raw);
    }
    Quad values;
    for (int k = 0; k < kQuad; ++k) {
      values.at[k] = k < count ? static_cast<float>(from[k]) : padding;
    }
    return values;
  }

  template <typename T>
  static __device__ void StoreAs(T* to, int count, const Quad& values) {
    QuadOf<T> raw;
    for (int k = 0; k < kQuad; ++k) raw.at[k] = static_cast<T>(values.at[k]);
    if (IsWhole(to, count)) {
      *reinterpret_cast<QuadOf<T>*>(to) = raw;
      return;
    }
    for (int k = 0; k < kQuad; ++k) {
      if (k < count) to[k] = raw.at[k];
    }
  }

  void* data_ = nullptr;
  DType dtype_ = DType::kF32;
};

// A kernel that calls body(i, count) for each quad of `elements` elements, one
// to a thread. `count` is below 4 only at the end. A body that loads before it
// stores may work in place.
template <typename Body>
Bound BindQuads(Stream& stream, int64_t elements, Body body) {
  return BindEach(stream, CeilDiv(elements, kQuad), [=] __device__(int64_t n) {
    body(n * kQuad, Remaining(n * kQuad, elements, kQuad));
  });
}

// The same with body(row, column, count), for quads that stay within a row.
template <typename Body>
Bound BindRowQuads(Stream& stream, int64_t rows, int64_t width, Body body) {
  const int64_t per_row = CeilDiv(width, kQuad);
  return BindEach(stream, rows * per_row, [=] __device__(int64_t n) {
    const int64_t column = n % per_row * kQuad;
    body(n / per_row, column, Remaining(column, width, kQuad));
  });
}

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_KERNELS_CUDA_FLOATS_H_

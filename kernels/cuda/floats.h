// How kernels read and write float tensors: in fp32, 16 bytes at a time.

#ifndef SHARDWRIGHT_KERNELS_CUDA_FLOATS_H_
#define SHARDWRIGHT_KERNELS_CUDA_FLOATS_H_

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "shardwright/kernels/cuda/launch.h"

namespace shardwright::cuda {

// N neighbouring elements.
template <int N, typename T = float>
struct alignas(std::min<size_t>(N * sizeof(T), 16)) Lanes {
  T at[N];
};

// What a thread takes of a tensor that streams by: 16 bytes of a 16-bit type.
inline constexpr int kPack = 8;
using Pack = Lanes<kPack>;

// What it takes of a tile in shared memory: 16 bytes of fp32.
inline constexpr int kQuad = 4;
using Quad = Lanes<kQuad>;

// f of the operands' first elements, of their second elements, and so on.
template <typename F, int N, typename... Ts>
__device__ Lanes<N> Map(const F& f, const Lanes<N, Ts>&... operands) {
  Lanes<N> result;
#pragma unroll
  for (int k = 0; k < N; ++k) result.at[k] = f(operands.at[k]...);
  return result;
}

template <int N = kPack>
__device__ Lanes<N> Splat(float x) {
  return Map([x](float /*zero*/) { return x; }, Lanes<N>{});
}

template <int N>
__device__ Lanes<N> operator+(const Lanes<N>& a, const Lanes<N>& b) {
  return Map([](float x, float y) { return x + y; }, a, b);
}
template <int N>
__device__ Lanes<N> operator-(const Lanes<N>& a, const Lanes<N>& b) {
  return Map([](float x, float y) { return x - y; }, a, b);
}
template <int N>
__device__ Lanes<N> operator*(const Lanes<N>& a, const Lanes<N>& b) {
  return Map([](float x, float y) { return x * y; }, a, b);
}
template <int N>
__device__ Lanes<N> operator-(const Lanes<N>& a, float b) {
  return a - Splat<N>(b);
}
template <int N>
__device__ Lanes<N> operator*(const Lanes<N>& a, float b) {
  return a * Splat<N>(b);
}
inline __device__ Pack Exp(const Pack& a) {
  return Map([](float x) { return expf(x); }, a);
}
template <int N>
__device__ float Total(const Lanes<N>& a) {
  float total = a.at[0] + a.at[1];
#pragma unroll
  for (int k = 2; k < N; k += 2) total += a.at[k] + a.at[k + 1];
  return total;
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

  __host__ __device__ bool present() const { return data_ != nullptr; }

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
  template <int N = kPack>
  __device__ Lanes<N> Load(int64_t i, int count, float padding = 0) const {
    if (dtype_ == DType::kF32)
      return LoadAs<N>(As<float>() + i, count, padding);
    return dtype_ == DType::kBF16
               ? LoadAs<N>(As<__nv_bfloat16>() + i, count, padding)
               : LoadAs<N>(As<__half>() + i, count, padding);
  }

  // Writes the first `count` of `values` from element i on.
  template <int N>
  __device__ void Store(int64_t i, int count, const Lanes<N>& values) const {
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

  // Whether whole words can move them all. Views and shards may be aligned only
  // to an element.
  template <int N, typename T>
  static __device__ bool IsWhole(const T* at, int count) {
    return count == N &&
           reinterpret_cast<uintptr_t>(at) % alignof(Lanes<N, T>) == 0;
  }

  // The copy is of words. One of 16-bit elements would take a load for each.
  template <int N, typename T>
  using Words = std::conditional_t<N * sizeof(T) % 4 == 0,
                                   Lanes<(N * sizeof(T) + 3) / 4, uint32_t>,
                                   Lanes<N, uint16_t>>;

  template <int N, typename T>
  static __device__ Lanes<N> LoadAs(const T* from, int count, float padding) {
    if (IsWhole<N>(from, count)) {
      const auto words = *reinterpret_cast<const Words<N, T>*>(from);
      Lanes<N, T> raw;
      memcpy(static_cast<void*>(&raw), &words, sizeof(raw));
      return Map([](T x) { return static_cast<float>(x); }, raw);
    }
    Lanes<N> values;
#pragma unroll
    for (int k = 0; k < N; ++k) {
      values.at[k] = k < count ? static_cast<float>(from[k]) : padding;
    }
    return values;
  }

  template <int N, typename T>
  static __device__ void StoreAs(T* to, int count, const Lanes<N>& values) {
    Lanes<N, T> raw;
#pragma unroll
    for (int k = 0; k < N; ++k) raw.at[k] = static_cast<T>(values.at[k]);
    if (IsWhole<N>(to, count)) {
      Words<N, T> words;
      memcpy(&words, static_cast<const void*>(&raw), sizeof(raw));
      *reinterpret_cast<Words<N, T>*>(to) = words;
      return;
    }
#pragma unroll
    for (int k = 0; k < N; ++k) {
      if (k < count) to[k] = raw.at[k];
    }
  }

  void* data_ = nullptr;
  DType dtype_ = DType::kF32;
};

// A kernel that calls body(i, count) for each pack of `elements` elements, one
// to a thread. `count` is below 8 only at the end. A body that loads before it
// stores may work in place.
template <typename Body>
Bound BindPacks(Stream& stream, int64_t elements, Body body) {
  return BindEach(stream, CeilDiv(elements, kPack), [=] __device__(int64_t n) {
    body(n * kPack, Remaining(n * kPack, elements, kPack));
  });
}

// The same with body(row, column, count), for packs that stay within a row.
template <typename Body>
Bound BindRowPacks(Stream& stream, int64_t rows, int64_t width, Body body) {
  const int64_t per_row = CeilDiv(width, kPack);
  return BindEach(stream, rows * per_row, [=] __device__(int64_t n) {
    const int64_t column = n % per_row * kPack;
    body(n / per_row, column, Remaining(column, width, kPack));
  });
}

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_KERNELS_CUDA_FLOATS_H_

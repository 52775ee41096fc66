// How the kernels that wait for memory read and write. A GPU reaches its
// memory's rate only with tens of kilobytes of loads in flight on each
// multiprocessor, and a thread stalls at the first use of a load. So such a
// kernel fetches several packs as raw words, and only then widens them.

#ifndef SHARDWRIGHT_KERNELS_CUDA_PACKS_H_
#define SHARDWRIGHT_KERNELS_CUDA_PACKS_H_

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "shardwright/kernels/cuda/floats.h"
#include "shardwright/kernels/cuda/tensor_cores.h"

namespace shardwright::cuda {

// An array whose type is fixed at compile time, and whose packs are all whole
// and aligned. Its accesses have no branch, and ignore their `count`.
template <DType Type>
class Packs {
 public:
  static constexpr bool kWhole = true;
  static constexpr int kWords = Type == DType::kF32 ? kPack : kPack / 2;
  using Raw = Lanes<kWords, uint32_t>;

  Packs() = default;
  explicit Packs(const Buffer& buffer) : data_(buffer.As<Raw>()) {}

  __host__ __device__ bool present() const { return data_ != nullptr; }
  // The pack that begins with element i.
  __device__ Raw* At(int64_t i) const {
    return data_ + (static_cast<uint64_t>(i) / kPack);
  }

  __device__ Raw Fetch(int64_t i, int /*count*/ = kPack) const {
    return *At(i);
  }
  __device__ Pack Load(int64_t i, int /*count*/ = kPack) const {
    return Widen(Fetch(i));
  }
  __device__ void Store(int64_t i, int /*count*/, const Pack& values) const {
    *At(i) = Narrow(values);
  }

  static __device__ Pack Widen(const Raw& raw) {
    Pack values;
#pragma unroll
    for (int k = 0; k < kPack; ++k) {
      const uint32_t word = raw.at[k * kWords / kPack];
      if constexpr (Type == DType::kF32) {
        values.at[k] = FromBits(word);
      } else if constexpr (Type == DType::kBF16) {
        values.at[k] = FromBits(k % 2 == 0 ? word << 16 : word & 0xffff0000U);
      } else {
        values.at[k] = __half2float(
            __ushort_as_half(static_cast<uint16_t>(word >> (16 * (k % 2)))));
      }
    }
    return values;
  }

  static __device__ Raw Narrow(const Pack& values) {
    Raw raw;
#pragma unroll
    for (int k = 0; k < kWords; ++k) {
      if constexpr (Type == DType::kF32) {
        raw.at[k] = __builtin_bit_cast(uint32_t, values.at[k]);
      } else {
        const int low = 2 * k;
        raw.at[k] = RoundPair(Type, values.at[low], values.at[low + 1]);
      }
    }
    return raw;
  }

  // Widens a pack that is read more than once. The compiler would otherwise
  // keep the widened copy between the reads, in twice the registers.
  static __device__ Pack WidenAnew(Raw raw) {
#pragma unroll
    for (uint32_t& word : raw.at) asm volatile("" : "+r"(word));
    return Widen(raw);
  }

 private:
  static __device__ float FromBits(uint32_t bits) {
    return __builtin_bit_cast(float, bits);
  }

  Raw* data_ = nullptr;
};

// The same interface for any float type, alignment and length. Its branches
// leave a thread with one load in flight.
class AnyPacks : public Floats {
 public:
  static constexpr bool kWhole = false;
  using Raw = Pack;

  using Floats::Floats;

  __device__ Raw Fetch(int64_t i, int count) const { return Load(i, count); }
  static __device__ Pack Widen(const Raw& raw) { return raw; }
};

// The f32 array that goes with arrays of kind P.
template <typename P>
using WidePacks = std::conditional_t<P::kWhole, Packs<DType::kF32>, AnyPacks>;

// Whether Packs can take the call's tensors, in runs of `run` elements.
// Indices, and tensors that are shorter than a run, must be accessed one at a
// time.
inline bool HasWholePacks(const KernelCall& call, int64_t run) {
  for (const auto* buffers : {&call.inputs, &call.outputs}) {
    for (const Buffer& buffer : *buffers) {
      if (IsFloat(buffer.type.dtype) && buffer.type.elements() >= run &&
          reinterpret_cast<uintptr_t>(buffer.data) % sizeof(uint4) != 0) {
        return false;
      }
    }
  }
  return run % kPack == 0;
}

// Calls `bind` with an empty array of the Packs of `dtype`, for its type. Each
// use compiles a kernel three times.
template <typename Bind>
Bound WithPacks(DType dtype, const Bind& bind) {
  if (dtype == DType::kF32) return bind(Packs<DType::kF32>());
  if (dtype == DType::kBF16) return bind(Packs<DType::kBF16>());
  if (dtype == DType::kF16) return bind(Packs<DType::kF16>());
  return Internal("this CUDA kernel does not take ", Name(dtype));
}

// The same, but with AnyPacks unless the packs are `whole`.
template <typename Bind>
Bound WithPacks(DType dtype, bool whole, const Bind& bind) {
  return whole ? WithPacks(dtype, bind) : bind(AnyPacks());
}

// The grid in which a thread has N of `count` indices.
template <int N>
Grid InFlightGrid(int64_t count) {
  return {.blocks = CeilDiv(count, int64_t{N} * kMaxBlockThreads)};
}

// In that grid, calls finish(n, fetch(n)) for each of this thread's indices. It
// fetches for all of them before it finishes any.
template <int N, typename Fetch, typename Finish>
__device__ void ForEachInFlight(int64_t count, const Fetch& fetch,
                                const Finish& finish) {
  constexpr int64_t kStep = kMaxBlockThreads;
  const int64_t first = (BlockIndex() * N * kStep) + ThreadIndex();
  decltype(fetch(first)) fetched[N] = {};
#pragma unroll
  for (int k = 0; k < N; ++k) {
    const int64_t n = first + (k * kStep);
    if (n < count) fetched[k] = fetch(n);
  }
#pragma unroll
  for (int k = 0; k < N; ++k) {
    const int64_t n = first + (k * kStep);
    if (n < count) finish(n, fetched[k]);
  }
}

// A kernel that does only that.
template <int N, typename Fetch, typename Finish>
Bound BindInFlight(Stream& stream, int64_t count, Fetch fetch, Finish finish) {
  return BindGrid(stream, InFlightGrid<N>(count), [=] __device__() {
    ForEachInFlight<N>(count, fetch, finish);
  });
}

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_KERNELS_CUDA_PACKS_H_

// What the fp8 kernels read. A source gives runs of N neighbouring elements,
// where N is 8 for aligned tensors and else 1. Loading a run is apart from
// computing with it, so that a thread can have several loads in flight.

#ifndef SHARDWRIGHT_KERNELS_CUDA_FP8_SOURCES_H_
#define SHARDWRIGHT_KERNELS_CUDA_FP8_SOURCES_H_

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "shardwright/ir/fp8.h"
#include "shardwright/kernels/cuda/jit/math.h"

namespace shardwright::cuda {

// The fp8 codes of a run, with the first in the lowest byte.
template <int N>
using Fp8Run = std::conditional_t<N == 1, uint8_t, uint64_t>;

// The values of a producer whose operands have the 16-bit type T.
template <typename T, int N, fp8::Producer P>
struct ProducedValues {
  static constexpr int kWidth = N;
  static constexpr int kOperands = fp8::OperandCount(P);
  static constexpr int kValues = fp8::ValueCount(P);
  using Word = std::conditional_t<N == 1, uint16_t, uint4>;
  using Loaded = std::array<Word, kOperands>;

  __device__ Loaded Load(int64_t i) const {
    Loaded words;
#pragma unroll
    for (int k = 0; k < kOperands; ++k)
      words[k] = *reinterpret_cast<const Word*>(operands[k] + i);
    return words;
  }

  // Operands of zero give values of zero.
  static __device__ std::array<std::array<float, N>, kValues> Compute(
      const Loaded& words) {
    T x[kOperands][N];
    memcpy(static_cast<void*>(x), &words, sizeof(x));
    std::array<std::array<float, N>, kValues> values;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const auto first = static_cast<float>(x[0][i]);
      if constexpr (P == fp8::Producer::kNone) {
        values[0][i] = first;
      } else if constexpr (P == fp8::Producer::kSwiglu) {
        values[0][i] =
            Round(Round(math::Silu(first)) * static_cast<float>(x[1][i]));
      } else {
        const auto dy = static_cast<float>(x[2][i]);
        values[0][i] = Round(
            math::SiluGrad(Round(dy * static_cast<float>(x[1][i])), first));
        values[1][i] = Round(dy * Round(math::Silu(first)));
      }
    }
    return values;
  }

  static __device__ float Round(float x) {
    return static_cast<float>(static_cast<T>(x));
  }

  std::array<const T*, kOperands> operands;
};

// The codes of a producer's values.
template <typename Values, DType Format>
struct RoundedCodes {
  static constexpr int kWidth = Values::kWidth;
  static constexpr int kValues = Values::kValues;
  // So many rows are loaded at once: 128 to 192 bytes for each thread.
  static constexpr int kRowsInFlight =
      kWidth == 1 || Values::kOperands == 1 ? kWidth : kWidth / 2;
  using Loaded = typename Values::Loaded;
  using Factors = std::array<float, kValues>;

  __device__ Loaded Load(int64_t i) const { return values.Load(i); }

  // The scales are powers of two, so these are exact.
  __device__ Factors InverseScales() const {
    Factors inverses;
#pragma unroll
    for (int v = 0; v < kValues; ++v) inverses[v] = 1 / *scales[v];
    return inverses;
  }

  static __device__ std::array<Fp8Run<kWidth>, kValues> Encode(
      const Loaded& words, const Factors& inverses) {
    constexpr auto kFormat = Format == DType::kE4M3 ? __NV_E4M3 : __NV_E5M2;
    const auto x = Values::Compute(words);
    std::array<Fp8Run<kWidth>, kValues> runs;
#pragma unroll
    for (int v = 0; v < kValues; ++v) {
      uint64_t codes = 0;
#pragma unroll
      for (int i = 0; i < kWidth; i += 2) {
        const float2 pair = {x[v][i] * inverses[v],
                             x[v][(i + 1) % kWidth] * inverses[v]};
        codes |=
            uint64_t{__nv_cvt_float2_to_fp8x2(pair, __NV_SATFINITE, kFormat)}
            << (8 * i);
      }
      runs[v] = static_cast<Fp8Run<kWidth>>(codes);
    }
    return runs;
  }

  Values values;
  std::array<const float*, kValues> scales;
};

// The codes of a tensor that is in fp8 already.
template <int N>
struct StoredCodes {
  static constexpr int kWidth = N;
  static constexpr int kValues = 1;
  static constexpr int kRowsInFlight = N;
  using Loaded = Fp8Run<N>;
  struct Factors {};

  __device__ Loaded Load(int64_t i) const {
    return *reinterpret_cast<const Loaded*>(codes + i);
  }
  __device__ Factors InverseScales() const { return {}; }
  static __device__ std::array<Loaded, 1> Encode(Loaded run, Factors /*none*/) {
    return {run};
  }

  const uint8_t* codes;
};

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_KERNELS_CUDA_FP8_SOURCES_H_

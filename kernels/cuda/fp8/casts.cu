// The kernels that find scales, and that write fp8 in both of the layouts that
// cuBLASLt needs. A thread transposes 8 x 8 codes in its registers, so there is
// no shared memory and no barrier, and a warp still moves whole 32-byte
// sectors.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <type_traits>

#include "shardwright/kernels/cuda/block.h"
#include "shardwright/kernels/cuda/fp8/casts.h"
#include "shardwright/kernels/cuda/fp8/sources.h"
#include "shardwright/kernels/fp8_calls.h"

namespace shardwright::cuda {
namespace {

constexpr int kWideRun = 8;

// Writes the largest magnitude that the block has seen of each value, as
// parts[value][block].
template <typename Values>
struct Fp8Amax {
  static constexpr int kInFlight = Values::kOperands == 1 ? 4 : 2;
  static constexpr int64_t kStride = int64_t{kMaxBlockThreads} * Values::kWidth;
  static constexpr int64_t kChunk = kInFlight * kStride;

  __device__ void operator()() const {
    // The bits of magnitudes are ordered as the magnitudes are, with NaN last.
    std::array<uint32_t, Values::kValues> largest = {};
    for (int64_t first =
             (BlockIndex() * kChunk) + (ThreadIndex() * Values::kWidth);
         first < elements; first += blocks * kChunk) {
      std::array<typename Values::Loaded, kInFlight> loaded;
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        // Beyond the end it reads the first run again, which needs no branch.
        const int64_t i = first + (k * kStride);
        loaded[k] = values.Load(i < elements ? i : first);
      }
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        const auto x = Values::Compute(loaded[k]);
#pragma unroll
        for (int v = 0; v < Values::kValues; ++v) {
#pragma unroll
          for (int i = 0; i < Values::kWidth; ++i) {
            const uint32_t bits =
                std::bit_cast<uint32_t>(x[v][i]) & 0x7fffffffU;
            largest[v] = bits > largest[v] ? bits : largest[v];
          }
        }
      }
    }
#pragma unroll
    for (int v = 0; v < Values::kValues; ++v) {
      const float all = BlockReduce<Max>(std::bit_cast<float>(largest[v]));
      if (ThreadIndex() == 0) parts[(v * blocks) + BlockIndex()] = all;
    }
  }

  Values values;
  int64_t elements;
  int64_t blocks;
  float* parts;
};

// Block v turns the parts of value v into its scale.
struct Fp8Scales {
  __device__ void operator()() const {
    float amax = 0;
    for (int64_t i = ThreadIndex(); i < count; i += BlockThreads())
      amax = Max()(amax, parts[(BlockIndex() * count) + i]);
    amax = BlockReduce<Max>(amax);
    if (ThreadIndex() == 0)
      *(BlockIndex() == 0 ? first : last) = fp8::ScaleFor(format, amax);
  }

  const float* parts;
  int64_t count;
  DType format;
  float* first;
  float* last;
};

// Transposes 8 x 8 bytes, by swapping the off-diagonal corners of ever larger
// squares.
__device__ void TransposeCodes(std::array<uint64_t, kWideRun>& rows) {
#pragma unroll
  for (int side = 1; side < kWideRun; side *= 2) {
    // The bytes of the squares' left halves, as in 0x00ff00ff00ff00ff.
    const uint64_t left = ~uint64_t{0} / ((uint64_t{1} << (8 * side)) + 1);
#pragma unroll
    for (int i = 0; i < kWideRun; ++i) {
      if ((i & side) != 0) continue;
      const uint64_t upper = rows[i];
      const uint64_t lower = rows[i | side];
      rows[i] = (upper & left) | ((lower & left) << (8 * side));
      rows[i | side] = ((upper >> (8 * side)) & left) | (lower & ~left);
    }
  }
}

// A block has 16 x 16 threads, each with N x N elements. A warp has 8 x 4 of
// the threads.
template <typename Codes>
struct Fp8Tiles {
  static constexpr int kRun = Codes::kWidth;
  static constexpr int64_t kSide = int64_t{16} * kRun;
  using Run = Fp8Run<kRun>;
  using Squares = std::array<std::array<Run, kRun>, Codes::kValues>;

  __device__ void operator()() const {
    const int x = (ThreadIndex() % 8) + (ThreadIndex() / 128 * 8);
    const int y = ThreadIndex() / 8 % 16;
    const auto block = static_cast<uint32_t>(BlockIndex());
    const int64_t column = (block % across * kSide) + (int64_t{x} * kRun);
    const int64_t row = (block / across * kSide) + (int64_t{y} * kRun);
    if (column >= to.columns || row >= to.rows) return;
    const int64_t corner = (row * to.columns) + column;
    Squares squares = Read(corner);
#pragma unroll
    for (int v = 0; v < Codes::kValues; ++v) {
      if (to.straight[v] != nullptr) {
#pragma unroll
        for (int k = 0; k < kRun; ++k) {
          if (const int64_t i = corner + (k * to.columns); i < to.elements)
            *reinterpret_cast<Run*>(to.straight[v] + i) = squares[v][k];
        }
      }
      if (to.transposed[v] == nullptr) continue;
      if constexpr (kRun > 1) TransposeCodes(squares[v]);
#pragma unroll
      for (int k = 0; k < kRun; ++k) {
        *reinterpret_cast<Run*>(to.transposed[v] + ((column + k) * to.rows) +
                                row) = squares[v][k];
      }
    }
  }

  // Rows beyond the end are zeros. They load the tensor's first run instead, so
  // that no branch stands between the loads.
  __device__ Squares Read(int64_t corner) const {
    const auto inverses = codes.InverseScales();
    Squares squares;
#pragma unroll
    for (int first = 0; first < kRun; first += Codes::kRowsInFlight) {
      std::array<typename Codes::Loaded, Codes::kRowsInFlight> loaded;
#pragma unroll
      for (int k = 0; k < Codes::kRowsInFlight; ++k) {
        const int64_t i = corner + ((first + k) * to.columns);
        loaded[k] = codes.Load(i < to.elements ? i : 0);
      }
#pragma unroll
      for (int k = 0; k < Codes::kRowsInFlight; ++k) {
        const bool exists = corner + ((first + k) * to.columns) < to.elements;
        const auto runs = Codes::Encode(loaded[k], inverses);
#pragma unroll
        for (int v = 0; v < Codes::kValues; ++v)
          squares[v][first + k] = exists ? runs[v] : Run{0};
      }
    }
    return squares;
  }

  Codes codes;
  fp8::CastTargets to;
  uint32_t across;  // Blocks.
};

template <typename Codes>
Bound BindFp8Tiles(const KernelCall& call, const fp8::CastForm& form,
                   const Codes& codes) {
  using Tiles = Fp8Tiles<Codes>;
  const auto to = fp8::CastTargets::Of(call, form, Tiles::kSide);
  const int64_t across = CeilDiv(to.columns, Tiles::kSide);
  return BindGrid<kMaxBlockThreads, /*Resident=*/2>(
      *call.stream, {.blocks = across * CeilDiv(to.rows, Tiles::kSide)},
      Tiles{codes, to, static_cast<uint32_t>(across)});
}

// Whether the call's tensors can move in runs of 8.
bool HasWideRuns(const KernelCall& call, const fp8::CastForm& form) {
  const auto is_aligned = [](const Buffer& buffer) {
    return buffer.type.dtype == DType::kF32 ||
           reinterpret_cast<uintptr_t>(buffer.data) % 16 == 0;
  };
  const TensorType& type = call.inputs[0].type;
  return (form.transposed ? type.dim(1) : type.elements()) % kWideRun == 0 &&
         std::ranges::all_of(call.inputs, is_aligned) &&
         std::ranges::all_of(call.outputs, is_aligned);
}

template <typename Values>
Bound BindFp8Scale(const KernelCall& call, DType format, const Values& values) {
  const int64_t elements = call.inputs[0].type.elements();
  const int64_t blocks =
      std::min(fp8::kMaxScaleParts, CeilDiv(elements, Fp8Amax<Values>::kChunk));
  auto* parts = reinterpret_cast<float*>(call.workspace.data());
  return InSequence(
      {BindGrid(*call.stream, {.blocks = blocks, .shared_bytes = kReduceBytes},
                Fp8Amax<Values>{values, elements, blocks, parts}),
       BindGrid(
           *call.stream,
           {.blocks = Values::kValues,
            .threads = ThreadsFor(blocks),
            .shared_bytes = kReduceBytes},
           Fp8Scales{parts, blocks, format, call.outputs.front().As<float>(),
                     call.outputs.back().As<float>()})});
}

// Binds fp8_scale or to_fp8, once all their choices are template arguments.
template <typename T, int N, fp8::Producer P, DType Format>
Bound BindFp8Cast(const KernelCall& call, const fp8::CastForm& form) {
  using Values = ProducedValues<T, N, P>;
  RoundedCodes<Values, Format> codes{};
  for (int k = 0; k < Values::kOperands; ++k)
    codes.values.operands[k] = call.inputs[k].As<const T>();
  if (call.op == fp8::kScaleOp) return BindFp8Scale(call, Format, codes.values);
  for (int v = 0; v < Values::kValues; ++v)
    codes.scales[v] = call.inputs[Values::kOperands + v].template As<float>();
  return BindFp8Tiles(call, form, codes);
}

template <typename T, int N>
Bound BindByProducer(const KernelCall& call, const fp8::CastForm& form) {
  using fp8::Producer;
  if (form.producer == Producer::kSwiglu)
    return BindFp8Cast<T, N, Producer::kSwiglu, DType::kE4M3>(call, form);
  if (form.producer == Producer::kSwigluGrad)
    return BindFp8Cast<T, N, Producer::kSwigluGrad, DType::kE5M2>(call, form);
  return form.format == DType::kE4M3
             ? BindFp8Cast<T, N, Producer::kNone, DType::kE4M3>(call, form)
             : BindFp8Cast<T, N, Producer::kNone, DType::kE5M2>(call, form);
}

template <typename T>
Bound BindByWidth(const KernelCall& call) {
  const auto form = fp8::CastForm::Of(call.attributes);
  return HasWideRuns(call, form) ? BindByProducer<T, kWideRun>(call, form)
                                 : BindByProducer<T, 1>(call, form);
}

Bound BindByType(const KernelCall& call) {
  return call.inputs[0].type.dtype == DType::kBF16
             ? BindByWidth<__nv_bfloat16>(call)
             : BindByWidth<__half>(call);
}

Bound BindTransposeFp8(const KernelCall& call) {
  const fp8::CastForm& form = fp8::kTransposeForm;
  const uint8_t* codes = call.inputs[0].As<uint8_t>();
  return HasWideRuns(call, form)
             ? BindFp8Tiles(call, form, StoredCodes<kWideRun>{codes})
             : BindFp8Tiles(call, form, StoredCodes<1>{codes});
}

}  // namespace

void AddFp8CastKernels(Binders& binders) {
  binders[std::string(fp8::kScaleOp)] = BindByType;
  binders[std::string(fp8::kCastOp)] = BindByType;
  binders[std::string(fp8::kTransposeOp)] = BindTransposeFp8;
}

}  // namespace shardwright::cuda

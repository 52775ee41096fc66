// Kernels that reduce along an axis. When the results are too few to fill a
// GPU, the axis is cut into parts, and a second launch combines the parts'
// results from the workspace. There are no atomics, so every run gives the same
// bits.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "shardwright/kernels/cuda/block.h"
#include "shardwright/kernels/cuda/jit/math.h"
#include "shardwright/kernels/cuda/packs.h"
#include "shardwright/kernels/cuda/reduction.h"

namespace shardwright::cuda {
namespace {

// [outer, length, inner], reduced along its middle axis. A thread has N
// neighbouring results.
template <int N>
struct Extent {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;

  // So many threads of a block lie side by side, so that reads are coalesced.
  int columns() const {
    return static_cast<int>(
        std::bit_ceil(std::min<uint64_t>(CeilDiv(inner, N), kWarpSize)));
  }
  int64_t tiles() const { return CeilDiv(inner, int64_t{N} * columns()); }
};

// Where a term's elements lie.
struct TermPlace {
  int64_t i;    // In the tensor.
  int64_t row;  // Along the axis.
  int count;
};

// Each kind of term has Fetch(place), and Value(place, fetched). A thread
// fetches kAtOnce terms before it takes their values, which changes no sum.
constexpr int kTermsInFlight = 4;
template <typename P>
constexpr int kTermsOf = P::kWhole ? kTermsInFlight : 1;

template <typename P>
struct PackTerm {
  static constexpr int kAtOnce = kTermsOf<P>;
  __device__ typename P::Raw Fetch(const TermPlace& at) const {
    return x.Fetch(at.i, at.count);
  }
  __device__ Pack Value(const TermPlace& /*at*/,
                        const typename P::Raw& raw) const {
    return P::Widen(raw);
  }
  P x;
};

// One element of a Floats, or of the parts' results.
template <typename Array, int AtOnce>
struct ElementTerm {
  static constexpr int kAtOnce = AtOnce;
  __device__ float Fetch(const TermPlace& at) const { return x[at.i]; }
  __device__ Lanes<1> Value(const TermPlace& /*at*/, float value) const {
    return {{value}};
  }
  Array x;
};
using PartTerm = ElementTerm<const float*, 2 * kTermsInFlight>;

// One pack of a contiguous axis, already reduced.
template <typename Op, typename P>
struct RunTerm {
  static constexpr int kAtOnce = kTermsOf<P>;
  __device__ typename P::Raw Fetch(const TermPlace& at) const {
    return x.Fetch(at.i * kPack);
  }
  __device__ Lanes<1> Value(const TermPlace& /*at*/,
                            const typename P::Raw& raw) const {
    const Pack values = P::Widen(raw);
    float result = values.at[0];
#pragma unroll
    for (int k = 1; k < kPack; ++k) result = Op()(result, values.at[k]);
    return {{result}};
  }
  P x;
};

// The squares of one pack. The alignment may not change their sum, so the
// compiler is left no choice of which products to fuse.
template <typename P>
struct SquaresTerm {
  static constexpr int kAtOnce = kTermsOf<P>;
  __device__ typename P::Raw Fetch(const TermPlace& at) const {
    return x.Fetch(at.i * kPack, Remaining(at.i * kPack, elements, kPack));
  }
  __device__ Lanes<1> Value(const TermPlace& /*at*/,
                            const typename P::Raw& raw) const {
    const Pack values = P::Widen(raw);
    float sum = 0;
#pragma unroll
    for (const float value : values.at) sum = fmaf(value, value, sum);
    return {{sum}};
  }
  P x;
  int64_t elements;
};

template <typename P>
struct NormWeightTerm {
  static constexpr int kAtOnce = P::kWhole ? kTermsInFlight / 2 : 1;
  struct Fetched {
    typename P::Raw dy, x;
    float mean, rstd;
  };
  __device__ Fetched Fetch(const TermPlace& at) const {
    return {dy.Fetch(at.i, at.count), x.Fetch(at.i, at.count),
            statistics[2 * at.row], statistics[(2 * at.row) + 1]};
  }
  __device__ Pack Value(const TermPlace& /*at*/, const Fetched& f) const {
    return P::Widen(f.dy) * (P::Widen(f.x) - f.mean) * f.rstd;
  }
  P dy, x;
  const float* statistics;
};

// It stores GELU's gradient, and gives it as it was rounded.
template <typename P>
struct GeluGradTerm {
  static constexpr int kAtOnce = kTermsInFlight / 2;
  struct Fetched {
    typename P::Raw dy, x;
  };
  __device__ Fetched Fetch(const TermPlace& at) const {
    return {dy.Fetch(at.i), x.Fetch(at.i)};
  }
  __device__ Pack Value(const TermPlace& at, const Fetched& f) const {
    const Pack a = P::Widen(f.dy);
    const Pack b = P::Widen(f.x);
    const typename P::Raw result = P::Narrow(
        tanh
            ? Map([](float u, float v) { return math::GeluTanhGrad(u, v); }, a,
                  b)
            : Map([](float u, float v) { return math::GeluGrad(u, v); }, a, b));
    *dx.At(at.i) = result;
    return P::Widen(result);
  }
  P dy, x, dx;
  bool tanh;
};

// The results [slices, inner], in one array or in one for each slice.
struct Destination {
  static constexpr int kMaxArrays = 3;

  template <int N>
  __device__ void Store(int64_t slice, int64_t inner, int64_t column, int count,
                        Lanes<N> result) const {
    const Floats& y = arrays[apart ? slice : 0];
    const int64_t place = (apart ? 0 : slice * inner) + column;
    if (accumulate) result = y.Load<N>(place, count) + result;
    y.Store(place, count, result);
  }

  std::array<Floats, kMaxArrays> arrays;
  bool accumulate = false;
  bool apart = false;
};

// Gives [outer, parts, inner].
template <typename Op, int N, typename Term>
Bound BindPass(Stream& stream, Extent<N> extent, int64_t parts, Term term,
               Destination to) {
  const int columns = extent.columns();
  const int64_t tiles = extent.tiles();
  const int64_t share = CeilDiv(extent.length, parts);
  return BindGrid(
      stream,
      {.blocks = extent.outer * parts * tiles,
       .threads = ThreadsFor(CeilDiv(share, kTermsInFlight) * columns),
       .shared_bytes = kReduceBytes},
      [=] __device__() {
        const int64_t slice = BlockIndex() / tiles;
        const int64_t column =
            ((BlockIndex() % tiles * columns) + (ThreadIndex() % columns)) * N;
        const int count = Remaining(column, extent.inner, N);
        const int64_t origin = slice / parts * extent.length;
        const int64_t begin = slice % parts * share;
        const int64_t end =
            begin + share < extent.length ? begin + share : extent.length;
        const int64_t step = BlockThreads() / columns;
        const auto place = [&](int64_t row) {
          return TermPlace{((origin + row) * extent.inner) + column, row,
                           count};
        };
        Lanes<N> result = Splat<N>(Op::kIdentity);
#pragma unroll 1
        for (int64_t top = begin + (ThreadIndex() / columns);
             top < end && count > 0; top += Term::kAtOnce * step) {
          decltype(term.Fetch({})) fetched[Term::kAtOnce] = {};
#pragma unroll
          for (int k = 0; k < Term::kAtOnce; ++k) {
            const int64_t row = top + (k * step);
            if (row < end) fetched[k] = term.Fetch(place(row));
          }
#pragma unroll
          for (int k = 0; k < Term::kAtOnce; ++k) {
            const int64_t row = top + (k * step);
            if (row < end)
              result = Map(Op(), result, term.Value(place(row), fetched[k]));
          }
        }
#pragma unroll
        for (float& value : result.at) value = BlockReduce<Op>(value, columns);
        if (ThreadIndex() < columns)
          to.Store(slice, extent.inner, column, count, result);
      });
}

// The reduction is the call's last result.
template <typename Op, int N, typename Term>
Bound BindReduction(const KernelCall& call, const Extent<N>& extent,
                    const Term& term, bool accumulate = false) {
  constexpr int64_t kBlocksToFillGpu = 1024;
  constexpr int64_t kTermsWorthABlock = 4096;
  // Then a part is written and read for a sixteenth of what its rows move.
  constexpr int64_t kRowsWorthAPart = 64;
  const Destination result = {{Floats(call.outputs.back())}, accumulate};
  const int64_t parts = std::min(
      {std::ssize(call.workspace) /
           (extent.outer * extent.inner * SizeOf(DType::kF32)),
       kBlocksToFillGpu / (extent.outer * extent.tiles()),
       extent.length / kRowsWorthAPart,
       CeilDiv(extent.length * extent.columns() * N, kTermsWorthABlock)});
  if (parts <= 1) return BindPass<Op>(*call.stream, extent, 1, term, result);
  auto* partials = reinterpret_cast<float*>(call.workspace.data());
  return InSequence(
      {BindPass<Op>(*call.stream, extent, parts, term,
                    {{Floats(partials, DType::kF32)}}),
       BindPass<Op>(*call.stream, Extent<1>{extent.outer, parts, extent.inner},
                    1, PartTerm{partials}, result)});
}

template <typename Op>
Bound BindAlongAxis(const KernelCall& call) {
  const Buffer& x = call.inputs[0];
  const int64_t axis = call.attributes.Int("axis");
  const int64_t length = x.type.dim(axis);
  int64_t outer = 1;
  for (int64_t i = 0; i < axis; ++i) outer *= x.type.dim(i);
  const int64_t inner = x.type.elements() / outer / length;
  if (inner == 1 && HasWholePacks(call, length)) {
    return WithPacks(x.type.dtype, [&]<typename P>(P) {
      return BindReduction<Op>(call, Extent<1>{outer, length / kPack},
                               RunTerm<Op, P>{P(x)});
    });
  }
  if (inner < kPack) {
    return BindReduction<Op>(call, Extent<1>{outer, length, inner},
                             ElementTerm<Floats, 1>{Floats(x)});
  }
  return WithPacks(
      x.type.dtype, HasWholePacks(call, inner), [&]<typename P>(P) {
        return BindReduction<Op>(call, Extent<kPack>{outer, length, inner},
                                 PackTerm<P>{P(x)});
      });
}

Extent<kPack> RowsOfFirst(const KernelCall& call) {
  const TensorType& type = call.inputs[0].type;
  return {.length = type.elements() / type.dim(-1), .inner = type.dim(-1)};
}

Bound BindNormWeightGrad(const KernelCall& call) {
  const Extent<kPack> extent = RowsOfFirst(call);
  return WithPacks(call.inputs[0].type.dtype, HasWholePacks(call, extent.inner),
                   [&]<typename P>(P) {
                     return BindReduction<Add>(
                         call, extent,
                         NormWeightTerm<P>{P(call.inputs[0]), P(call.inputs[1]),
                                           call.inputs[2].As<float>()});
                   });
}

Bound BindGeluGradSum(const KernelCall& call) {
  const Extent<kPack> extent = RowsOfFirst(call);
  if (!HasWholePacks(call, extent.inner)) return LeaveToParts();
  return WithPacks(call.inputs[0].type.dtype, [&]<typename P>(P) {
    return BindReduction<Add>(
        call, extent,
        GeluGradTerm<P>{P(call.inputs[0]), P(call.inputs[1]),
                        P(call.outputs[0]), call.attributes.Bool("tanh")});
  });
}

Bound BindSumSquares(const KernelCall& call) {
  const Buffer& x = call.inputs[1];
  const int64_t elements = x.type.elements();
  const auto bind = [&]<typename P>(P packs) {
    return BindReduction<Add>(call,
                              Extent<1>{.length = CeilDiv(elements, kPack)},
                              SquaresTerm<P>{packs, elements},
                              /*accumulate=*/true);
  };
  return x.type.dtype == DType::kF32 && HasWholePacks(call, elements)
             ? bind(Packs<DType::kF32>(x))
             : bind(AnyPacks(x));
}

}  // namespace

Bound BindAddParts(Stream& stream, const float* parts, int64_t count,
                   std::span<const Buffer> results) {
  Destination to = {.apart = true};
  for (size_t i = 0; i < results.size(); ++i)
    to.arrays.at(i) = Floats(results[i]);
  return BindPass<Add>(
      stream, Extent<1>{std::ssize(results), count, results[0].type.elements()},
      1, PartTerm{parts}, to);
}

void AddReductionKernels(Binders& binders) {
  binders["sum"] = BindAlongAxis<Add>;
  binders["max"] = BindAlongAxis<Max>;
  binders["gelu_grad_sum"] = BindGeluGradSum;
  binders["norm_weight_grad"] = BindNormWeightGrad;
  binders["sum_squares"] = BindSumSquares;
}

}  // namespace shardwright::cuda

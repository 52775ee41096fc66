// Kernels that reduce along an axis. When the results are too few to fill a
// GPU, the axis is cut into parts, and a second launch combines the parts'
// results from the workspace. There are no atomics, so every run gives the same
// bits.

#include <algorithm>
#include <bit>
#include <cstdint>

#include "shardwright/kernels/cuda/block.h"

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

// A term is called with the place of `count` elements in the tensor, and their
// place along the axis.
template <int N>
struct Stored {
  __device__ Lanes<N> operator()(int64_t i, int64_t /*row*/, int count) const {
    return x.Load<N>(i, count);
  }
  Floats x;
};

struct Destination {
  Floats y;
  bool accumulate = false;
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
       .threads = ThreadsFor(share * columns),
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
        const int step = BlockThreads() / columns;
        Lanes<N> result = Splat<N>(Op::kIdentity);
#pragma unroll 2
        for (int64_t row = begin + (ThreadIndex() / columns); row < end;
             row += step) {
          result =
              Map(Op(), result,
                  term(((origin + row) * extent.inner) + column, row, count));
        }
#pragma unroll
        for (float& value : result.at) value = BlockReduce<Op>(value, columns);
        if (ThreadIndex() >= columns) return;
        const int64_t place = (slice * extent.inner) + column;
        if (to.accumulate)
          result = to.y.template Load<N>(place, count) + result;
        to.y.Store(place, count, result);
      });
}

template <typename Op, int N, typename Term>
Bound BindReduction(const KernelCall& call, const Extent<N>& extent,
                    const Term& term, bool accumulate = false) {
  constexpr int64_t kBlocksToFillGpu = 1024;
  constexpr int64_t kTermsWorthABlock = 4096;
  const Destination result = {Floats(call.outputs[0]), accumulate};
  const int64_t parts = std::min(
      {std::ssize(call.workspace) /
           (extent.outer * extent.inner * SizeOf(DType::kF32)),
       kBlocksToFillGpu / (extent.outer * extent.tiles()),
       CeilDiv(extent.length * extent.columns() * N, kTermsWorthABlock)});
  if (parts <= 1) return BindPass<Op>(*call.stream, extent, 1, term, result);
  const Floats partials(call.workspace.data(), DType::kF32);
  return InSequence(
      {BindPass<Op>(*call.stream, extent, parts, term, {partials}),
       BindPass<Op>(*call.stream, Extent<1>{extent.outer, parts, extent.inner},
                    1, Stored<1>{partials}, result)});
}

template <typename Op>
Bound BindAlongAxis(const KernelCall& call) {
  const TensorType& type = call.inputs[0].type;
  const int64_t axis = call.attributes.Int("axis");
  const int64_t length = type.dim(axis);
  int64_t outer = 1;
  for (int64_t i = 0; i < axis; ++i) outer *= type.dim(i);
  const int64_t inner = type.elements() / outer / length;
  const Floats x(call.inputs[0]);
  return inner < kPack
             ? BindReduction<Op>(call, Extent<1>{outer, length, inner},
                                 Stored<1>{x})
             : BindReduction<Op>(call, Extent<kPack>{outer, length, inner},
                                 Stored<kPack>{x});
}

Bound BindNormWeightGrad(const KernelCall& call) {
  const Floats dy(call.inputs[0]);
  const Floats x(call.inputs[1]);
  const float* statistics = call.inputs[2].As<float>();
  return BindReduction<Add>(
      call,
      Extent<kPack>{.length = call.inputs[2].type.dim(0),
                    .inner = call.outputs[0].type.elements()},
      [=] __device__(int64_t i, int64_t row, int count) {
        return dy.Load(i, count) * (x.Load(i, count) - statistics[2 * row]) *
               statistics[(2 * row) + 1];
      });
}

// Each term is the squares of one pack.
Bound BindSumSquares(const KernelCall& call) {
  const Floats x(call.inputs[1]);
  const int64_t elements = call.inputs[1].type.elements();
  return BindReduction<Add>(
      call, Extent<1>{.length = CeilDiv(elements, kPack)},
      [=] __device__(int64_t i, int64_t /*row*/, int /*count*/) {
        const Pack pack =
            x.Load(i * kPack, Remaining(i * kPack, elements, kPack));
        return Splat<1>(Total(pack * pack));
      },
      /*accumulate=*/true);
}

}  // namespace

void AddReductionKernels(Binders& binders) {
  binders["sum"] = BindAlongAxis<Add>;
  binders["max"] = BindAlongAxis<Max>;
  binders["norm_weight_grad"] = BindNormWeightGrad;
  binders["sum_squares"] = BindSumSquares;
}

}  // namespace shardwright::cuda

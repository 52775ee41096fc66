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

// [outer, length, inner], reduced along its middle axis.
struct Extent {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;

  // A block takes this many neighbouring results, so that reads are coalesced.
  int columns() const {
    return static_cast<int>(
        std::bit_ceil(std::min<uint64_t>(inner, kWarpSize)));
  }
  int64_t tiles() const { return CeilDiv(inner, columns()); }
};

// A term is called with an element's place in the tensor and along the axis.
struct Element {
  __device__ float operator()(int64_t i, int64_t /*row*/) const { return x[i]; }
  Floats x;
};

struct Destination {
  Floats y;
  bool accumulate = false;
};

// Gives [outer, parts, inner].
template <typename Op, typename Term>
Bound BindPass(Stream& stream, Extent extent, int64_t parts, Term term,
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
            (BlockIndex() % tiles * columns) + (ThreadIndex() % columns);
        const int64_t origin = slice / parts * extent.length;
        const int64_t begin = slice % parts * share;
        const int64_t end =
            begin + share < extent.length ? begin + share : extent.length;
        const int step = BlockThreads() / columns;
        float result = Op::kIdentity;
        if (column < extent.inner) {
#pragma unroll 4
          for (int64_t row = begin + (ThreadIndex() / columns); row < end;
               row += step) {
            result = Op()(result,
                          term(((origin + row) * extent.inner) + column, row));
          }
        }
        result = BlockReduce<Op>(result, columns);
        if (ThreadIndex() >= columns || column >= extent.inner) return;
        const int64_t place = (slice * extent.inner) + column;
        to.y.Set(place, to.accumulate ? to.y[place] + result : result);
      });
}

template <typename Op, typename Term>
Bound BindReduction(const KernelCall& call, const Extent& extent,
                    const Term& term, bool accumulate = false) {
  constexpr int64_t kBlocksToFillGpu = 1024;
  constexpr int64_t kTermsWorthABlock = 4096;
  const Destination result = {Floats(call.outputs[0]), accumulate};
  const int64_t parts =
      std::min({std::ssize(call.workspace) /
                    (extent.outer * extent.inner * SizeOf(DType::kF32)),
                kBlocksToFillGpu / (extent.outer * extent.tiles()),
                CeilDiv(extent.length * extent.columns(), kTermsWorthABlock)});
  if (parts <= 1) return BindPass<Op>(*call.stream, extent, 1, term, result);
  const Floats partials(call.workspace.data(), DType::kF32);
  return InSequence(
      {BindPass<Op>(*call.stream, extent, parts, term, {partials}),
       BindPass<Op>(*call.stream, {extent.outer, parts, extent.inner}, 1,
                    Element{partials}, result)});
}

template <typename Op>
Bound BindAlongAxis(const KernelCall& call) {
  const TensorType& type = call.inputs[0].type;
  const int64_t axis = call.attributes.Int("axis");
  Extent extent = {.length = type.dim(axis)};
  for (int64_t i = 0; i < axis; ++i) extent.outer *= type.dim(i);
  extent.inner = type.elements() / extent.outer / extent.length;
  return BindReduction<Op>(call, extent, Element{Floats(call.inputs[0])});
}

Bound BindNormWeightGrad(const KernelCall& call) {
  const Floats dy(call.inputs[0]);
  const Floats x(call.inputs[1]);
  const float* statistics = call.inputs[2].As<float>();
  return BindReduction<Add>(call,
                            {.length = call.inputs[2].type.dim(0),
                             .inner = call.outputs[0].type.elements()},
                            [=] __device__(int64_t i, int64_t row) {
                              return dy[i] * (x[i] - statistics[2 * row]) *
                                     statistics[(2 * row) + 1];
                            });
}

Bound BindSumSquares(const KernelCall& call) {
  const float* x = call.inputs[1].As<float>();
  return BindReduction<Add>(
      call, {.length = call.inputs[1].type.elements()},
      [=] __device__(int64_t i, int64_t /*row*/) { return x[i] * x[i]; },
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

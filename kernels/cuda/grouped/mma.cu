// The grids depend on the shapes alone, and each block reads the offsets to
// find its work, so the host never waits for them.

#include <cstdint>

#include "shardwright/kernels/cuda/grouped/mma.h"
#include "shardwright/kernels/cuda/grouped/tile.h"
#include "shardwright/kernels/routing_rules.h"

namespace shardwright::cuda::grouped {
namespace {

// The tiles of a result. Blocks take them in bands of a few rows, column by
// column, so that the blocks which run at one time find their lines in L2.
struct TileOrder {
  static constexpr int kBandRows = 8;

  struct Place {
    int row;
    int column;
  };

  constexpr int64_t count() const { return int64_t{down} * across; }

  __device__ Place At(int index) const {
    const int top = index / across / kBandRows * kBandRows;
    const int height = Remaining(top, down, kBandRows);
    const int within = index - (top * across);
    return {top + (within % height), within / height};
  }

  int down;
  int across;
};

int TilesIn(int size) { return static_cast<int>(CeilDiv(size, kSide)); }

__device__ RowRange RowsIn(const Problem& p, int group) {
  const GroupRows rows = RowsOfGroup(p.offsets, group, p.rows);
  return {static_cast<int>(rows.first), static_cast<int>(rows.count)};
}

// The forward product and the input's gradient. Each group's rows are cut into
// tiles by themselves, so that a tile has one weight.
template <DType Type, Product Kind>
struct RowProduct {
  explicit RowProduct(const Problem& problem)
      : p(problem), order{(p.rows / kSide) + p.groups, TilesIn(p.c.width)} {}

  int64_t blocks() const { return order.count(); }

  // A group's first row of tiles. This leaves room for all of a group's tiles
  // and at most one row more, and it needs no sum over the groups before it.
  __device__ int FirstTile(int group) const {
    return (RowsIn(p, group).first / kSide) + group;
  }

  __device__ int GroupOf(int tile) const {
    int group = 0;
    for (int step = kMaxGroups / 2; step > 0; step /= 2) {
      if (group + step < p.groups && FirstTile(group + step) <= tile) {
        group += step;
      }
    }
    return group;
  }

  __device__ void operator()() const {
    const TileOrder::Place place = order.At(static_cast<int>(BlockIndex()));
    const int group = GroupOf(place.row);
    const RowRange all = RowsIn(p, group);
    const int done = (place.row - FirstTile(group)) * kSide;
    if (done < 0 || done >= all.count) return;

    const int row = all.first + done;
    const int column = place.column * kSide;
    const RowLines left(p.a, {row, all.count - done, p.sources});
    const Matrix weight = {p.of_group[group], p.b.height, p.b.width};
    Tile<Type> tile;
    if constexpr (Kind == Product::kForward) {
      tile.Multiply(left, RowLines(weight, {column, weight.height - column}),
                    p.a.width, p.factors_aligned);
    } else {
      tile.Multiply(left, ColumnLines<>(weight, column, {0, weight.height}),
                    p.a.width, p.factors_aligned);
    }
    tile.template Store<Type>({{p.c.data, all.first + all.count, p.c.width},
                               p.addend,
                               row,
                               column,
                               p.result_aligned});
  }

  Problem p;
  TileOrder order;
};

// The weights' gradients. A block sums over all the rows of one group.
template <DType Type>
struct WeightProduct {
  explicit WeightProduct(const Problem& problem)
      : p(problem), order{TilesIn(p.c.height), TilesIn(p.c.width)} {}

  int64_t blocks() const { return p.groups * order.count(); }

  __device__ void operator()() const {
    const auto block = static_cast<int>(BlockIndex());
    const auto tiles = static_cast<int>(order.count());
    const RowRange rows = RowsIn(p, block / tiles);
    if (rows.count == 0 && p.addend != nullptr) return;

    const TileOrder::Place place = order.At(block % tiles);
    const int row = place.row * kSide;
    const int column = place.column * kSide;
    Tile<Type> tile;
    tile.Multiply(
        ColumnLines<>(p.a, row, rows),
        ColumnLines<true>(p.b, column, {rows.first, rows.count, p.sources}),
        rows.count, p.factors_aligned);
    void* result = p.of_group[block / tiles];
    const Destination destination = {{result, p.c.height, p.c.width},
                                     p.addend == nullptr ? nullptr : result,
                                     row,
                                     column,
                                     p.result_aligned};
    if (p.result_dtype == DType::kF32) {
      tile.template Store<DType::kF32>(destination);
    } else {
      tile.template Store<Type>(destination);
    }
  }

  Problem p;
  TileOrder order;
};

template <typename Body>
Bound BindTiles(Stream& stream, const Body& body) {
  return BindGrid<kThreads, kResidentBlocks>(
      stream, {body.blocks(), kThreads, kSharedBytes}, body);
}

template <DType Type>
Bound BindInType(Stream& stream, const Problem& p) {
  if (p.product == Product::kWeightGradient) {
    return BindTiles(stream, WeightProduct<Type>(p));
  }
  return p.product == Product::kForward
             ? BindTiles(stream, RowProduct<Type, Product::kForward>(p))
             : BindTiles(stream, RowProduct<Type, Product::kInputGradient>(p));
}

}  // namespace

Bound BindMma(Stream& stream, const Problem& problem) {
  return problem.dtype == DType::kF16
             ? BindInType<DType::kF16>(stream, problem)
             : BindInType<DType::kBF16>(stream, problem);
}

}  // namespace shardwright::cuda::grouped

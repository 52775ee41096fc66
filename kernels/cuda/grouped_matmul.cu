// Products on groups of fp32 rows. grouped/ has those in 16 bits. The grids
// depend on the shapes alone, and each block reads the offsets to find its
// work, so the host never waits for them.

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "shardwright/ir/limits.h"
#include "shardwright/kernels/cuda/product_tile.h"
#include "shardwright/kernels/products.h"
#include "shardwright/kernels/routing_rules.h"

namespace shardwright::cuda {
namespace {

constexpr int kSide = ProductTile::kSide;

// Each group's rows are cut into tiles by themselves, so that a tile has one
// weight. Blocks take the tiles in order, and those that are left over leave.
class Grouped {
 public:
  Grouped(const KernelCall& call, const std::vector<Buffer>& weights)
      : x_(call.inputs[0]),
        y_(call.outputs[0]),
        offsets_(call.inputs[1].As<int32_t>()),
        groups_(std::ssize(weights)),
        rows_(call.inputs[0].type.dim(0)),
        depth_(call.inputs[0].type.dim(1)),
        width_(call.outputs[0].type.dim(1)),
        across_(CeilDiv(width_, kSide)),
        transposed_(call.attributes.Bool("transpose_b")) {
    for (int64_t group = 0; group < groups_; ++group) {
      weights_[group] = weights[group].data;
    }
  }

  // A group's first row opens a tile, and so does every kSide-th after it.
  int64_t MostTiles() const {
    const int64_t filled = std::min(groups_, rows_);
    return (filled + ((rows_ - filled) / kSide)) * across_;
  }

  __device__ void operator()() const {
    int64_t tile = BlockIndex() / across_;
    int64_t group = 0;
    GroupRows rows;
    for (; group < groups_; ++group) {
      rows = RowsOfGroup(offsets_, group, rows_);
      if (tile * kSide < rows.count) break;
      tile -= CeilDiv(rows.count, kSide);
    }
    if (group == groups_) return;

    const int64_t row = rows.first + (tile * kSide);
    const int64_t column = BlockIndex() % across_ * kSide;
    const Lines left = {.data = x_,
                        .begin = row * depth_,
                        .stride = depth_,
                        .count = Remaining(tile * kSide, rows.count, kSide),
                        .are_rows = true};
    const Lines right = {.data = Floats(weights_[group], DType::kF32),
                         .begin = transposed_ ? column * depth_ : column,
                         .stride = transposed_ ? depth_ : width_,
                         .count = Remaining(column, width_, kSide),
                         .are_rows = transposed_};
    ProductTile(left, right, depth_)
        .Store(y_, (row * width_) + column, width_, /*add=*/false);
  }

 private:
  Floats x_;
  Floats y_;
  const int32_t* offsets_;
  int64_t groups_;
  int64_t rows_;
  int64_t depth_;
  int64_t width_;
  int64_t across_;  // Tiles in the width.
  bool transposed_;
  std::array<void*, kMaxGroups> weights_ = {};
};

Bound BindGrouped(const KernelCall& call) {
  const std::vector<Buffer> weights =
      MatricesOf(std::span(call.inputs).subspan(2));
  if (std::ssize(weights) > kMaxGroups) {
    return Internal("matmul_grouped takes at most ", kMaxGroups, " weights");
  }
  const Grouped grouped(call, weights);
  return BindGrid(*call.stream, ProductTile::GridOf(grouped.MostTiles()),
                  grouped);
}

Bound BindGroupedGrad(const KernelCall& call) {
  const Floats a(call.inputs.end()[-3]);
  const Floats b(call.inputs.end()[-2]);
  const int32_t* offsets = call.inputs.back().As<int32_t>();
  std::array<void*, kMaxGroups> results = {};
  int64_t groups = 0;
  for (const Buffer& result : MatricesOf(call.outputs)) {
    results[groups++] = result.data;
  }
  const int64_t first_group =
      std::max<int64_t>(call.attributes.Int("group"), 0);
  const int64_t all_rows = call.inputs.end()[-2].type.dim(0);
  const int64_t m = call.outputs[0].type.dim(-2);
  const int64_t n = call.outputs[0].type.dim(-1);
  const int64_t across = CeilDiv(n, kSide);
  const bool add = call.op == "matmul_grouped_grad_add";
  const int64_t tiles = CeilDiv(m, kSide) * across;  // Of each group.
  const Grid grid = ProductTile::GridOf(groups * tiles);
  return BindGrid(*call.stream, grid, [=] __device__() {
    const int64_t matrix = BlockIndex() / tiles;
    const GroupRows rows = RowsOfGroup(offsets, first_group + matrix, all_rows);
    if (rows.count == 0 && add) return;
    const auto columns = [&](const Floats& x, int64_t width, int64_t first) {
      return Lines{.data = x,
                   .begin = (rows.first * width) + first,
                   .stride = width,
                   .count = Remaining(first, width, kSide),
                   .are_rows = false};
    };
    const int64_t row = BlockIndex() % tiles / across * kSide;
    const int64_t column = BlockIndex() % across * kSide;
    ProductTile(columns(a, m, row), columns(b, n, column), rows.count)
        .Store(Floats(results[matrix], DType::kF32), (row * n) + column, n,
               add);
  });
}

}  // namespace

Bound BindGroupedFp32(const KernelCall& call) {
  return call.op == "matmul_grouped" ? BindGrouped(call)
                                     : BindGroupedGrad(call);
}

}  // namespace shardwright::cuda

// Only CUDA's steps have joined projections. `doctor` and the tests compare the
// GPU's kernels with these.

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/kernels/cpu/families.h"
#include "shardwright/kernels/cpu/simd/element_loops.h"
#include "shardwright/kernels/cpu/simd/row_loops.h"
#include "shardwright/kernels/cpu/tiled_product.h"
#include "shardwright/kernels/joined/products.h"

namespace shardwright::cpu {
namespace {

absl::StatusOr<Work> BindJoinedProduct(const KernelCall& call) {
  std::vector<TiledProduct> all;
  for (const StridedProduct& p : JoinedProductsOf(call)) {
    Product product{.size = {p.c.type.dim(0), p.c.type.dim(1),
                             p.a.type.dim(p.transpose_a ? 0 : 1)},
                    .a = MatrixOf(p.a, p.transpose_a),
                    .b = MatrixOf(p.b, p.transpose_b),
                    .c = MatrixOf(p.c, false),
                    .accumulate = p.addend.has_value()};
    product.a.layout.stride = p.a_pitch;
    product.c.layout.stride = p.c_pitch;
    if (p.addend && p.addend->data != p.c.data)
      product.addend = FloatsOf(*p.addend);
    if (p.bias) product.bias = FloatsOf(*p.bias);
    SW_ASSIGN_OR_RETURN(TiledProduct tiled,
                        TiledProduct::Create(product, Varying::kNothing, call));
    all.push_back(std::move(tiled));
  }
  return [all = std::move(all)](ThreadPool& pool) {
    for (const TiledProduct& product : all)
      SW_RETURN_IF_ERROR(TiledProduct::RunAll(pool, {&product, 1}));
    return absl::OkStatus();
  };
}

Work BindJoinedRope(const KernelCall& call) {
  const Rows x = RowsOf(call.inputs[0]);
  const Rows table = RowsOf(call.inputs[1]);
  const Rows y = RowsOf(call.outputs[0]);
  const int64_t heads = call.inputs[0].type.dim(-2);
  const int64_t rotated = call.attributes.Int("heads");
  const float sign = call.attributes.Bool("inverse") ? -1 : 1;
  return OverRows(RowCount(call.inputs[0]), x.stride, [=](int64_t row) {
    if (row % heads < rotated) {
      RowLoops::Get().rope(x[row], table[row / heads].f32(), sign, y[row],
                           x.stride);
    } else {
      ElementLoops::Get().convert(x[row], y[row], x.stride);
    }
  });
}

Work BindGate(const KernelCall& call) {
  const ElementLoops& loops = ElementLoops::Get();
  const auto activate = loops.UnaryOf(call.attributes.String("activation"));
  const auto multiply = loops.BinaryOf("mul");
  const Rows x = RowsOf(call.inputs[0]);
  const Rows y = RowsOf(call.outputs[0]);
  return OverRows(RowCount(call.inputs[0]), x.stride, [=](int64_t row) {
    activate(x[row], y[row], y.stride);
    multiply(y[row], 1, x[row] + y.stride, 1, y[row], y.stride);
  });
}

Work BindGateGrad(const KernelCall& call) {
  constexpr int64_t kPiece = 512;
  const ElementLoops& loops = ElementLoops::Get();
  const std::string& activation = call.attributes.String("activation");
  const auto activate = loops.UnaryOf(activation);
  const auto slope = loops.BinaryOf(activation + "_grad");
  const auto multiply = loops.BinaryOf("mul");
  const DType dtype = call.inputs[0].type.dtype;
  const Rows x = RowsOf(call.inputs[0]);
  const Rows dy = RowsOf(call.inputs[1]);
  const Rows dx = RowsOf(call.outputs[0]);
  const int64_t half = dy.stride;
  return OverRows(RowCount(call.inputs[0]), x.stride, [=](int64_t row) {
    // dx may lie over x, so both halves are read before either is written.
    alignas(64) std::array<std::array<float, kPiece>, 2> room;
    const Floats activated(room[0].data(), dtype);
    const Floats dactivated(room[1].data(), dtype);
    for (int64_t i = 0; i < half; i += kPiece) {
      const int64_t count = std::min(half - i, int64_t{kPiece});
      activate(x[row] + i, activated, count);
      multiply(dy[row] + i, 1, x[row] + (half + i), 1, dactivated, count);
      slope(dactivated, 1, x[row] + i, 1, dx[row] + i, count);
      multiply(dy[row] + i, 1, activated, 1, dx[row] + (half + i), count);
    }
  });
}

}  // namespace

void AddJoinedKernels(Binders& binders) {
  for (const char* op : kJoinedProductOps) binders[op] = BindJoinedProduct;
  binders[joined::kRope] = BindJoinedRope;
  binders[joined::kGate] = BindGate;
  binders[joined::kGateGrad] = BindGateGrad;
}

}  // namespace shardwright::cpu

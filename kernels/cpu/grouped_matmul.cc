// Each group is an ordinary product. The tiles of all groups are one batch of
// tasks.

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/kernels/cpu/families.h"
#include "shardwright/kernels/cpu/tiled_product.h"
#include "shardwright/kernels/products.h"
#include "shardwright/kernels/routing_rules.h"

namespace shardwright::cpu {
namespace {

// The share of the threads that one group's tiles should occupy. Groups differ
// in size, so each thread should get several tasks.
double ShareOfGroup(int64_t groups, int64_t rows) {
  constexpr double kTasksPerThread = 4;
  return std::min(
      1.0, kTasksPerThread / static_cast<double>(std::min(groups, rows)));
}

absl::StatusOr<Work> BindGrouped(const KernelCall& call) {
  if (call.attributes.Bool("gathered") || call.attributes.Bool("addend")) {
    return Internal("only CUDA has a kernel for a fused ", call.op);
  }
  const Buffer& x = call.inputs[0];
  const auto* offsets = call.inputs[1].As<int32_t>();
  std::vector<Matrix> weights;
  for (const Buffer& weight : MatricesOf(std::span(call.inputs).subspan(2))) {
    weights.push_back(MatrixOf(weight, call.attributes.Bool("transpose_b")));
  }
  const Buffer& y = call.outputs[0];
  const Product all{.size = {y.type.dim(0), y.type.dim(1), x.type.dim(1)},
                    .a = MatrixOf(x, false),
                    .b = weights.front(),
                    .c = MatrixOf(y, false)};
  SW_ASSIGN_OR_RETURN(
      const TiledProduct tiled,
      TiledProduct::Create(all, Varying::kRows, call,
                           ShareOfGroup(std::ssize(weights), all.size.m)));
  return [=](ThreadPool& pool) {
    return tiled.RunGroups(pool, std::ssize(weights), [&](int64_t group) {
      const GroupRows rows = RowsOfGroup(offsets, group, all.size.m);
      Product part = all.RowsFrom(rows.first, rows.count);
      part.b = weights[group];
      return part;
    });
  };
}

absl::StatusOr<Work> BindGroupedGrad(const KernelCall& call) {
  if (call.attributes.Bool("gathered")) {
    return Internal("only CUDA has a kernel for a fused ", call.op);
  }
  const Buffer& a = call.inputs.end()[-3];
  const Buffer& b = call.inputs.end()[-2];
  const auto* offsets = call.inputs.back().As<int32_t>();
  const int64_t first_group =
      std::max<int64_t>(call.attributes.Int("group"), 0);
  std::vector<Matrix> results;
  for (const Buffer& result : MatricesOf(call.outputs))
    results.push_back(MatrixOf(result, false));
  const Product all{.size = {a.type.dim(1), b.type.dim(1), a.type.dim(0)},
                    .a = MatrixOf(a, true),
                    .b = MatrixOf(b, false),
                    .c = results.front(),
                    .accumulate = call.op == "matmul_grouped_grad_add"};
  SW_ASSIGN_OR_RETURN(
      const TiledProduct tiled,
      TiledProduct::Create(all, Varying::kDepth, call,
                           ShareOfGroup(std::ssize(results), all.size.k)));
  return [=](ThreadPool& pool) {
    return tiled.RunGroups(pool, std::ssize(results), [&](int64_t i) {
      const GroupRows rows = RowsOfGroup(offsets, first_group + i, all.size.k);
      Product part = all.DepthFrom(rows.first, rows.count);
      part.c = results[i];
      // There is nothing to add, so it needs no tasks.
      if (rows.count == 0 && all.accumulate) part.size.m = 0;
      return part;
    });
  };
}

}  // namespace

void AddGroupedMatmulKernels(Binders& binders) {
  binders["matmul_grouped"] = BindGrouped;
  binders["matmul_grouped_grad"] = BindGroupedGrad;
  binders["matmul_grouped_grad_add"] = BindGroupedGrad;
}

}  // namespace shardwright::cpu

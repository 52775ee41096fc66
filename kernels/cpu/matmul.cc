#include "shardwright/base/status.h"
#include "shardwright/kernels/cpu/families.h"
#include "shardwright/kernels/cpu/tiled_product.h"

namespace shardwright::cpu {
namespace {

Product ProductOf(const KernelCall& call) {
  const Buffer& a = call.inputs.end()[-2];
  const Buffer& c = call.outputs[0];
  const bool transpose_a = call.attributes.Bool("transpose_a");
  return {
      .batch = c.type.rank() == 3 ? c.type.dim(0) : 1,
      .size = {c.type.dim(-2), c.type.dim(-1),
               a.type.dim(transpose_a ? -2 : -1)},
      .a = MatrixOf(a, transpose_a),
      .b = MatrixOf(call.inputs.back(), call.attributes.Bool("transpose_b")),
      .c = MatrixOf(c, false),
      .accumulate = call.op == "matmul_add"};
}

absl::StatusOr<Work> BindMatmul(const KernelCall& call) {
  const Product product = ProductOf(call);
  SW_ASSIGN_OR_RETURN(const TiledProduct tiled,
                      TiledProduct::Create(product, Varying::kNothing, call));
  return [=](ThreadPool& pool) { return tiled.Run(pool, product); };
}

}  // namespace

void AddMatmulKernels(Binders& binders) {
  binders["matmul"] = BindMatmul;
  binders["matmul_add"] = BindMatmul;
}

}  // namespace shardwright::cpu

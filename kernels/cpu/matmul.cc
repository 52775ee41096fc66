#include "shardwright/base/status.h"
#include "shardwright/kernels/cpu/families.h"
#include "shardwright/kernels/cpu/simd/element_loops.h"
#include "shardwright/kernels/cpu/tiled_product.h"
#include "shardwright/kernels/products.h"

namespace shardwright::cpu {
namespace {

Product ProductOf(const ProductCall& call) {
  const TensorType& c = call.c.type;
  Product product{.batch = c.rank() == 3 ? c.dim(0) : 1,
                  .size = {c.dim(-2), c.dim(-1),
                           call.a.type.dim(call.transpose_a ? -2 : -1)},
                  .a = MatrixOf(call.a, call.transpose_a),
                  .b = MatrixOf(call.b, call.transpose_b),
                  .c = MatrixOf(call.c, false),
                  .accumulate = call.addend.has_value()};
  if (call.addend && call.addend->data != call.c.data) {
    product.addend = FloatsOf(*call.addend);
  }
  if (call.bias) product.bias = FloatsOf(*call.bias);
  if (call.activated) {
    product.activation = ElementLoops::Get().UnaryOf(call.activation);
    product.activated = FloatsOf(*call.activated);
  }
  return product;
}

absl::StatusOr<Work> BindMatmul(const KernelCall& call) {
  const std::vector<ProductCall> products = ProductsOf(call);
  double columns = 0;
  for (const ProductCall& product : products) {
    columns += static_cast<double>(product.c.type.dim(-1));
  }
  std::vector<TiledProduct> all;
  for (const ProductCall& product : products) {
    SW_ASSIGN_OR_RETURN(
        TiledProduct tiled,
        TiledProduct::Create(
            ProductOf(product), Varying::kNothing, call,
            static_cast<double>(product.c.type.dim(-1)) / columns));
    all.push_back(std::move(tiled));
  }
  return [all = std::move(all)](ThreadPool& pool) {
    return TiledProduct::RunAll(pool, all);
  };
}

}  // namespace

void AddMatmulKernels(Binders& binders) { binders["matmul"] = BindMatmul; }

}  // namespace shardwright::cpu

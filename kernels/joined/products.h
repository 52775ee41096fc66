#ifndef SHARDWRIGHT_KERNELS_JOINED_PRODUCTS_H_
#define SHARDWRIGHT_KERNELS_JOINED_PRODUCTS_H_

#include <array>
#include <cstdint>
#include <vector>

#include "shardwright/ir/joined.h"
#include "shardwright/kernels/products.h"
#include "shardwright/runtime/kernel.h"

namespace shardwright {

// A product whose `a` and `c` may be some of the columns of wider matrices.
struct StridedProduct : ProductCall {
  // One whose matrices are whole.
  explicit StridedProduct(const ProductCall& dense)
      : ProductCall(dense),
        a_pitch(dense.a.type.dim(-1)),
        c_pitch(dense.c.type.dim(-1)) {}

  // The elements from one row to the next. The addend's are those of c.
  int64_t a_pitch;
  int64_t c_pitch;
};

inline constexpr std::array kJoinedProductOps = {
    joined::kMatmul, joined::kInputGrad, joined::kWeightGrad,
    joined::kWeightGradPlus, joined::kWeightGradAdd};

// The fewest products that carry out a call of one of those ops, given where
// its operands lie. They must run in order.
std::vector<StridedProduct> JoinedProductsOf(const KernelCall& call);

}  // namespace shardwright

#endif  // SHARDWRIGHT_KERNELS_JOINED_PRODUCTS_H_

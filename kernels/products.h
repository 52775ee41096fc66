#ifndef SHARDWRIGHT_KERNELS_PRODUCTS_H_
#define SHARDWRIGHT_KERNELS_PRODUCTS_H_

#include <optional>
#include <string>
#include <vector>

#include "shardwright/runtime/kernel.h"

namespace shardwright {

// One of the products that a matmul op asks for: c = a x b + addend + bias, and
// activated = activation(c). ir/ops/matmul.cc has the contracts.
struct ProductCall {
  Buffer a;
  Buffer b;
  Buffer c;
  std::optional<Buffer> addend;  // It may lie where c does.
  std::optional<Buffer> bias;
  std::optional<Buffer> activated;
  std::string activation;
  bool transpose_a = false;
  bool transpose_b = false;
};

// For matmul, matmul_add, matmul_plus and matmul_fused.
inline std::vector<ProductCall> ProductsOf(const KernelCall& call) {
  const bool fused = call.op == "matmul_fused";
  const bool adds = !fused && call.op != "matmul";
  const bool bias =
      call.attributes.Find("bias") != nullptr && call.attributes.Bool("bias");
  const std::string activation =
      fused ? call.attributes.String("activation") : "";
  const size_t count = activation.empty() ? call.outputs.size() : 1;
  const size_t left = adds ? 1 : 0;
  std::vector<ProductCall> products;
  for (size_t i = 0; i < count; ++i) {
    ProductCall& product = products.emplace_back(
        ProductCall{.a = call.inputs[left],
                    .b = call.inputs[left + 1 + i],
                    .c = call.outputs[i],
                    .activation = activation,
                    .transpose_a = call.attributes.Bool("transpose_a"),
                    .transpose_b = call.attributes.Bool("transpose_b")});
    if (adds) product.addend = call.inputs[0];
    if (bias) product.bias = call.inputs[left + 1 + count + i];
    if (!activation.empty()) product.activated = call.outputs[1];
  }
  return products;
}

}  // namespace shardwright

#endif  // SHARDWRIGHT_KERNELS_PRODUCTS_H_

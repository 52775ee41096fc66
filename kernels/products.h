#ifndef SHARDWRIGHT_KERNELS_PRODUCTS_H_
#define SHARDWRIGHT_KERNELS_PRODUCTS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "shardwright/ir/matmul_form.h"
#include "shardwright/runtime/kernel.h"

namespace shardwright {

// One of the products that a matmul op asks for: c = a x b + addend + bias, and
// activated = activation(c). ir/matmul_form.h has the contract.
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

inline std::vector<ProductCall> ProductsOf(const KernelCall& call) {
  const MatmulForm form = MatmulForm::Of(call.attributes, call.inputs.size());
  std::vector<ProductCall> products;
  for (int part = 0; part < form.parts; ++part) {
    ProductCall& product =
        products.emplace_back(ProductCall{.a = call.inputs[form.a()],
                                          .b = call.inputs[form.b(part)],
                                          .c = call.outputs[part],
                                          .activation = form.activation,
                                          .transpose_a = form.transpose_a,
                                          .transpose_b = form.transpose_b});
    if (form.addend) product.addend = call.inputs[0];
    if (form.bias) product.bias = call.inputs[form.bias_of(part)];
    if (!form.activation.empty()) product.activated = call.outputs[1];
  }
  return products;
}

// One matrix for each group, from tensors that are each a matrix or a stack of
// them.
inline std::vector<Buffer> MatricesOf(std::span<const Buffer> tensors) {
  std::vector<Buffer> matrices;
  for (const Buffer& tensor : tensors) {
    const TensorType type{tensor.type.dtype,
                          {tensor.type.dim(-2), tensor.type.dim(-1)}};
    for (int64_t offset = 0; offset < tensor.type.bytes();
         offset += type.bytes()) {
      matrices.push_back({type, tensor.As<std::byte>() + offset});
    }
  }
  return matrices;
}

}  // namespace shardwright

#endif  // SHARDWRIGHT_KERNELS_PRODUCTS_H_

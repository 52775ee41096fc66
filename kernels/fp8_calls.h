// The operands of the fp8 ops by name. ir/ops/fp8.cc has their contracts.

#ifndef SHARDWRIGHT_KERNELS_FP8_CALLS_H_
#define SHARDWRIGHT_KERNELS_FP8_CALLS_H_

#include <array>
#include <cstdint>
#include <optional>

#include "shardwright/base/integer.h"
#include "shardwright/ir/fp8.h"
#include "shardwright/runtime/kernel.h"

namespace shardwright::fp8 {

// result = a x b^T * a_scale * b_scale + addend + bias.
struct MatmulCall {
  static MatmulCall Of(const KernelCall& call) {
    const auto at = MatmulOperands::Of(call.attributes, call.inputs.size());
    MatmulCall product{.a = call.inputs[at.a()],
                       .b = call.inputs[at.b()],
                       .a_scale = call.inputs[at.a_scale()].As<float>(),
                       .b_scale = call.inputs[at.b_scale()].As<float>(),
                       .result = call.outputs[0]};
    if (at.addend) product.addend = call.inputs.front();
    if (at.bias) product.bias = call.inputs.back();
    return product;
  }

  Buffer a;
  Buffer b;
  const float* a_scale = nullptr;
  const float* b_scale = nullptr;
  Buffer result;
  std::optional<Buffer> addend;  // It may lie where the result does.
  std::optional<Buffer> bias;
};

// Where to_fp8 or transpose_fp8 writes. A layout that is not wanted is null.
struct CastTargets {
  // Without a transposed result the shape does not matter, so the elements are
  // taken as rows of `flat_columns`, of which the last may be short.
  static CastTargets Of(const KernelCall& call, const CastForm& form,
                        int64_t flat_columns) {
    const TensorType& type = call.inputs[0].type;
    CastTargets to{.elements = type.elements(),
                   .columns = form.transposed ? type.dim(1) : flat_columns};
    to.rows = form.transposed ? RoundUp(type.dim(0), kMultiple)
                              : CeilDiv(to.elements, to.columns);
    auto output = call.outputs.begin();
    for (int value = 0; value < ValueCount(form.producer); ++value) {
      if (form.straight) to.straight[value] = output++->As<uint8_t>();
      if (form.transposed) to.transposed[value] = output++->As<uint8_t>();
    }
    return to;
  }

  int64_t elements = 0;
  int64_t columns = 0;
  int64_t rows = 0;  // With those that pad the transposed result.
  // By value.
  std::array<uint8_t*, 2> straight = {};
  std::array<uint8_t*, 2> transposed = {};
};

// What transpose_fp8 writes.
inline constexpr CastForm kTransposeForm = {.straight = false,
                                            .transposed = true};

}  // namespace shardwright::fp8

#endif  // SHARDWRIGHT_KERNELS_FP8_CALLS_H_

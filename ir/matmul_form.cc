#include "shardwright/ir/matmul_form.h"

#include <algorithm>

namespace shardwright {

MatmulForm MatmulForm::Of(const Attributes& attributes, size_t operands) {
  MatmulForm form{.transpose_a = attributes.Bool("transpose_a"),
                  .transpose_b = attributes.Bool("transpose_b"),
                  .addend = attributes.Bool("addend"),
                  .in_place = attributes.Bool("in_place"),
                  .bias = attributes.Bool("bias"),
                  .activation = attributes.String("activation")};
  form.parts = std::max(
      1, (static_cast<int>(operands) - form.b()) / (form.bias ? 2 : 1));
  return form;
}

Attributes MatmulForm::ToAttributes() const {
  return {{"transpose_a", transpose_a},
          {"transpose_b", transpose_b},
          {"addend", addend},
          {"in_place", in_place},
          {"bias", bias},
          {"activation", activation}};
}

}  // namespace shardwright

#include "shardwright/ir/matmul_form.h"

#include <algorithm>

#include "shardwright/ir/type.h"

namespace shardwright {
namespace {

std::optional<DType> FormatOf(const Attributes& attributes, const char* name) {
  if (attributes.Find(name) == nullptr || attributes.String(name).empty())
    return std::nullopt;
  return ParseDType(attributes.String(name));
}

std::string FormatName(std::optional<DType> format) {
  return format ? std::string(Name(*format)) : "";
}

}  // namespace

MatmulForm MatmulForm::Of(const Attributes& attributes, size_t operands) {
  MatmulForm form{.transpose_a = attributes.Bool("transpose_a"),
                  .transpose_b = attributes.Bool("transpose_b"),
                  .addend = attributes.Bool("addend"),
                  .in_place = attributes.Bool("in_place"),
                  .bias = attributes.Bool("bias"),
                  .activation = attributes.String("activation")};
  form.parts = std::max(
      1, (static_cast<int>(operands) - form.b()) / (form.bias ? 2 : 1));
  form.a_format = FormatOf(attributes, "a_format");
  form.b_format = FormatOf(attributes, "b_format");
  return form;
}

Attributes MatmulForm::ToAttributes() const {
  return {{"transpose_a", transpose_a},
          {"transpose_b", transpose_b},
          {"addend", addend},
          {"in_place", in_place},
          {"bias", bias},
          {"activation", activation},
          {"a_format", FormatName(a_format)},
          {"b_format", FormatName(b_format)}};
}

}  // namespace shardwright

// Matrix products. Operands are both [m, k] x [k, n], or both have one leading
// batch axis, before `transpose_a` and `transpose_b` swap their last two axes.
// Products are summed in fp32, never in TF32.

#include <vector>

#include "shardwright/ir/fp8.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/matmul_form.h"
#include "shardwright/ir/ops/families.h"

namespace shardwright {
namespace {

absl::StatusOr<Shape> ProductShape(const TensorType& a, const TensorType& b,
                                   const Attributes& attributes) {
  const bool transpose_a = attributes.Bool("transpose_a");
  const bool transpose_b = attributes.Bool("transpose_b");
  if (!IsFloat(a.dtype) || a.dtype != b.dtype || a.rank() != b.rank() ||
      a.rank() < 2 || a.rank() > 3 || Leading(a, 2) != Leading(b, 2) ||
      a.dim(transpose_a ? -2 : -1) != b.dim(transpose_b ? -1 : -2)) {
    return Invalid("cannot multiply ", ToString(a),
                   transpose_a ? " (transposed)" : "", " by ", ToString(b),
                   transpose_b ? " (transposed)" : "");
  }
  return Appended(Appended(Leading(a, 2), a.dim(transpose_a ? -1 : -2)),
                  b.dim(transpose_b ? -2 : -1));
}

int64_t MatmulFlops(const Signature& s) {
  const MatmulForm form = MatmulForm::Of(s.attributes, s.inputs.size());
  int64_t columns = 0;
  for (int part = 0; part < form.parts; ++part)
    columns += s.outputs[part].dim(-1);
  return 2 * s.inputs[form.a()].elements() * columns;
}

std::string MatmulAxes(const Signature& s) {
  return absl::StrCat(s.attributes.Bool("transpose_a") ? "...km," : "...mk,",
                      s.attributes.Bool("transpose_b") ? "...nk" : "...kn",
                      "->...mn");
}

Aliasing MatmulAliasing(const Attributes& attributes) {
  if (!attributes.Bool("addend")) return Aliasing::kNone;
  return attributes.Bool("in_place") ? Aliasing::kOverwrites
                                     : Aliasing::kMayReuse;
}

// The products are those of MatmulGradient. Each factor keeps its format.
Gradients Fp8MatmulGradient(const MatmulForm& form, Tensor x, Tensor y,
                            Tensor dz) {
  struct Factor {
    Tensor tensor;
    std::optional<DType> format;
    bool transposed;
  };
  const auto multiply = [](const Factor& left, const Factor& right) {
    const MatmulForm product{.transpose_a = left.transposed,
                             .transpose_b = right.transposed,
                             .a_format = left.format,
                             .b_format = right.format};
    return Apply("matmul", left.tensor, {right.tensor}, product.ToAttributes(),
                 {{left.tensor.dtype()}});
  };
  const Factor dy{dz, fp8::kGradientFormat, false};
  return {multiply(dy, {y, form.b_format, !form.transpose_b}),
          form.transpose_b
              ? multiply({dz, dy.format, true}, {x, form.a_format, false})
              : multiply({x, form.a_format, true}, dy)};
}

Gradients MatmulGradient(const Backward& b) {
  const MatmulForm form = MatmulForm::Of(b.attributes, b.inputs.size());
  if (!form.is_plain()) {
    return {Fail(b.dy, "matmul", "has no gradient once it is fused")};
  }
  const Tensor x = b.inputs[0];
  const Tensor y = b.inputs[1];
  const bool tx = b.attributes.Bool("transpose_a");
  const bool ty = b.attributes.Bool("transpose_b");
  const Tensor dz = b.dy.dtype() == x.dtype() ? b.dy : Cast(b.dy, x.dtype());
  if (form.a_format && !tx) return Fp8MatmulGradient(form, x, y, dz);
  return {tx ? Matmul(y, dz, {ty, true}) : Matmul(dz, y, {false, !ty}),
          ty ? Matmul(dz, x, {true, tx}) : Matmul(x, dz, {!tx, false})};
}

absl::Status ExpectBias(const TensorType& bias, const TensorType& a,
                        const TensorType& result) {
  if (result.rank() != 2 || result.dtype != a.dtype) {
    return Invalid("a bias needs a matrix of the operands' type, not ",
                   ToString(result));
  }
  return ExpectType("the bias", bias, {a.dtype, {result.dim(1)}});
}

// A plain matmul may declare an f32 result, and one with an addend has the
// addend's type, which may be f32 too. Any other has its operands' type.
DType ProductType(const Signature& s, const MatmulForm& form) {
  const bool wide = form.addend
                        ? form.in_place || s.inputs[0].dtype == DType::kF32
                        : form.is_plain() && s.outputs[0].dtype == DType::kF32;
  return wide ? DType::kF32 : s.inputs[form.a()].dtype;
}

Inferred InferMatmul(const Signature& s) {
  const MatmulForm form = MatmulForm::Of(s.attributes, s.inputs.size());
  SW_RETURN_IF_ERROR(ExpectArity(s, form.operands()));
  const TensorType& a = s.inputs[form.a()];
  if (form.in_place && !form.addend)
    return Invalid("has no addend to write over");
  if (form.parts > 1 || !form.activation.empty()) {
    if (a.rank() != 2) return Invalid("needs matrices, not ", ToString(a));
    if (form.addend) return Invalid("takes an addend for one result only");
  }
  Types results;
  for (int part = 0; part < form.parts; ++part) {
    SW_ASSIGN_OR_RETURN(const Shape shape,
                        ProductShape(a, s.inputs[form.b(part)], s.attributes));
    results.push_back({ProductType(s, form), shape});
    if (form.bias)
      SW_RETURN_IF_ERROR(
          ExpectBias(s.inputs[form.bias_of(part)], a, results.back()));
  }
  if (form.addend)
    SW_RETURN_IF_ERROR(ExpectType("the addend", s.inputs[0], results[0]));
  if (form.activation.empty()) return results;
  const OpDef* op = FindOp(form.activation);
  if (form.parts > 1 || op == nullptr || !IsActivation(*op)) {
    return Invalid("cannot apply '", form.activation, "' to ", form.parts,
                   " products");
  }
  return Types(2, results[0]);
}

Inferred InferMatvec(Signature s) {
  const MatmulForm form = MatmulForm::Of(s.attributes, s.inputs.size());
  SW_RETURN_IF_ERROR(ExpectArity(s, form.operands()));
  const TensorType a = s.inputs[form.a()];
  if (a.rank() != 2 || form.transpose_a || !form.activation.empty()) {
    return Invalid("needs a matrix that is not transposed, and no activation");
  }
  for (int part = 0; part < form.parts; ++part) {
    DType& dtype = s.inputs[form.b(part)].dtype;
    if (IsFloat(dtype)) dtype = a.dtype;
  }
  return InferMatmul(s);
}

}  // namespace

// ir/matmul_form.h describes its operands and attributes. A bias has an element
// for each column.
void DefineMatmulOps(std::vector<OpDef>& ops) {
  const Attributes defaults = MatmulForm().ToAttributes();
  std::vector<AttributeSpec> attributes;
  for (const auto& [name, value] : defaults.entries())
    attributes.push_back({name, value});
  ops.push_back({.name = "matmul",
                 .arity = kVariadic,
                 .attributes = attributes,
                 .declares_type = true,
                 .infer = InferMatmul,
                 .gradient = MatmulGradient,
                 .axes = MatmulAxes,
                 .flops = MatmulFlops,
                 .family = OpFamily::kMatmul,
                 .aliasing_rule = MatmulAliasing,
                 .precision = Precision::kCompute,
                 .widens_result = true});

  // A matmul for an `a` of few rows, whose time goes into reading b. Its
  // kernels read b where it lies, and b may have any float type.
  ops.push_back({.name = "matvec",
                 .arity = kVariadic,
                 .attributes = attributes,
                 .declares_type = true,
                 .infer = InferMatvec,
                 .flops = MatmulFlops,
                 .aliasing_rule = MatmulAliasing,
                 .precision = Precision::kKeep});
}

}  // namespace shardwright

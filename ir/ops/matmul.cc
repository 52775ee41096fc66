// Matrix products. Operands are both [m, k] x [k, n], or both have one leading
// batch axis, before `transpose_a` and `transpose_b` swap their last two axes.
// Products are summed in fp32, never in TF32.

#include <algorithm>
#include <vector>

#include "shardwright/ir/functions.h"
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

// For an op whose operand `kLeft` is the left factor of each of its products.
template <int kLeft>
int64_t Flops(const Signature& s) {
  const bool activates = s.attributes.Find("activation") != nullptr &&
                         !s.attributes.String("activation").empty();
  int64_t columns = 0;
  for (const TensorType& result : s.outputs) columns += result.dim(-1);
  return 2 * s.inputs[kLeft].elements() * columns / (activates ? 2 : 1);
}

Gradients MatmulGradient(const Backward& b) {
  const Tensor x = b.inputs[0];
  const Tensor y = b.inputs[1];
  const bool tx = b.attributes.Bool("transpose_a");
  const bool ty = b.attributes.Bool("transpose_b");
  const Tensor dz = b.dy.dtype() == x.dtype() ? b.dy : Cast(b.dy, x.dtype());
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

Inferred InferPlus(const Signature& s) {
  const bool bias = s.attributes.Bool("bias");
  SW_RETURN_IF_ERROR(ExpectArity(s, bias ? 4 : 3));
  const TensorType& c = s.inputs[0];
  const TensorType& a = s.inputs[1];
  SW_ASSIGN_OR_RETURN(const Shape shape,
                      ProductShape(a, s.inputs[2], s.attributes));
  SW_RETURN_IF_ERROR(ExpectType(
      "the addend", c, {c.dtype == DType::kF32 ? c.dtype : a.dtype, shape}));
  if (bias) SW_RETURN_IF_ERROR(ExpectBias(s.inputs[3], a, c));
  return Types{c};
}

Inferred InferFused(const Signature& s) {
  const bool bias = s.attributes.Bool("bias");
  const int64_t each = bias ? 2 : 1;
  const int64_t parts = std::max<int64_t>((std::ssize(s.inputs) - 1) / each, 1);
  SW_RETURN_IF_ERROR(ExpectArity(s, 1 + (parts * each)));
  const TensorType& a = s.inputs[0];
  if (a.rank() != 2) return Invalid("needs matrices, not ", ToString(a));
  Types results;
  for (int64_t i = 1; i <= parts; ++i) {
    SW_ASSIGN_OR_RETURN(const Shape shape,
                        ProductShape(a, s.inputs[i], s.attributes));
    results.push_back({a.dtype, shape});
    if (!bias) continue;
    SW_RETURN_IF_ERROR(ExpectBias(s.inputs[parts + i], a, results.back()));
  }
  const std::string& activation = s.attributes.String("activation");
  if (activation.empty()) return results;
  const OpDef* op = FindOp(activation);
  if (parts > 1 || op == nullptr || !IsActivation(*op)) {
    return Invalid("cannot apply '", activation, "' to ", parts, " products");
  }
  return Types(2, results[0]);
}

}  // namespace

void DefineMatmulOps(std::vector<OpDef>& ops) {
  const std::vector<AttributeSpec> transposes = {{"transpose_a", false},
                                                 {"transpose_b", false}};
  // The result has the operands' type, or f32.
  ops.push_back({.name = "matmul",
                 .arity = 2,
                 .attributes = transposes,
                 .declares_type = true,
                 .infer = [](const Signature& s) -> Inferred {
                   SW_ASSIGN_OR_RETURN(
                       const Shape shape,
                       ProductShape(s.inputs[0], s.inputs[1], s.attributes));
                   const bool wide = s.outputs[0].dtype == DType::kF32;
                   return Types{
                       {wide ? DType::kF32 : s.inputs[0].dtype, shape}};
                 },
                 .gradient = MatmulGradient,
                 .flops = Flops<0>,
                 .family = OpFamily::kMatmul,
                 .precision = Precision::kCompute,
                 .widens_result = true,
                 .accumulating_form = "matmul_add",
                 .plus_form = "matmul_plus"});

  // matmul_add(c, a, b): c += a x b, for an f32 c.
  ops.push_back({.name = "matmul_add",
                 .arity = 3,
                 .attributes = transposes,
                 .infer = [](const Signature& s) -> Inferred {
                   SW_ASSIGN_OR_RETURN(
                       const Shape shape,
                       ProductShape(s.inputs[1], s.inputs[2], s.attributes));
                   SW_RETURN_IF_ERROR(ExpectType("the accumulator", s.inputs[0],
                                                 {DType::kF32, shape}));
                   return Types{s.inputs[0]};
                 },
                 .flops = Flops<1>,
                 .family = OpFamily::kMatmul,
                 .aliasing = Aliasing::kOverwrites});

  std::vector<AttributeSpec> attributes = transposes;
  attributes.push_back({"bias", false});
  // matmul_plus(c, a, b, [bias]) -> c + a x b + bias, in the type of c. That is
  // the operands', or without a bias f32. A bias has an element for each
  // column.
  ops.push_back({.name = "matmul_plus",
                 .arity = kVariadic,
                 .attributes = attributes,
                 .infer = InferPlus,
                 .flops = Flops<1>,
                 .family = OpFamily::kMatmul,
                 .aliasing = Aliasing::kMayReuse,
                 .accumulating_form = "matmul_add",
                 .takes_addend = true});

  attributes.push_back({"activation", std::string()});
  // matmul_fused(a, b..., [bias...]) -> a x b + bias, for each b. With one b,
  // an `activation` names a unary op, which makes a second result from the
  // first.
  ops.push_back({.name = "matmul_fused",
                 .arity = kVariadic,
                 .attributes = attributes,
                 .infer = InferFused,
                 .flops = Flops<0>,
                 .family = OpFamily::kMatmul,
                 .plus_form = "matmul_plus"});
}

}  // namespace shardwright

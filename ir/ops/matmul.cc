// Matrix products. Operands are both [m, k] x [k, n], or both have one leading
// batch axis, before `transpose_a` and `transpose_b` swap their last two axes.
// Products are summed in fp32, never in TF32.

#include <algorithm>
#include <vector>

#include "shardwright/base/integer.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/ops/families.h"

namespace shardwright {
namespace {

constexpr int64_t kMiB = 1 << 20;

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

// In both ops the factors are the last two operands.
int64_t Flops(const Signature& s) {
  return 2 * s.inputs.end()[-2].elements() * s.outputs[0].dim(-1);
}

int64_t Workspace(const Signature& s, const Target& target) {
  if (target.device == DeviceKind::kCuda) {
    // cuBLASLt asks for 32 MiB on Hopper. A small product has no use for it.
    return std::min(32 * kMiB, RoundUp(16 * s.outputs[0].bytes(), kMiB));
  }
  const TensorType& a = s.inputs.end()[-2];
  return CpuProductWorkspace(s.outputs[0],
                             a.dim(s.attributes.Bool("transpose_a") ? -2 : -1),
                             a.dtype, target);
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

}  // namespace

// A thread may pack a block of each matrix, after widening it from 16 bits.
int64_t CpuProductWorkspace(const TensorType& result, int64_t depth,
                            DType operands, const Target& target) {
  const auto padded = [](int64_t size, int64_t multiple) {
    return RoundUp(std::min(size, kMiB), multiple);
  };
  const int64_t m = padded(result.dim(-2), 16);
  const int64_t n = padded(result.dim(-1), 64);
  const int64_t k = padded(depth, 16);
  const int64_t copies = operands == DType::kF32 ? 1 : 2;
  return target.threads *
         std::min(2 * kMiB, copies * 4 * ((m * k) + (k * n) + (m * n)));
}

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
                 .flops = Flops,
                 .workspace = Workspace,
                 .precision = Precision::kCompute,
                 .widens_result = true,
                 .accumulating_form = "matmul_add"});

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
                 .flops = Flops,
                 .workspace = Workspace,
                 .aliasing = Aliasing::kOverwrites});
}

}  // namespace shardwright

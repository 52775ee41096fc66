// Matrix products on groups of rows whose sizes are known only at run time.
// `offsets`, i32[groups + 1], rises from 0 to the number of rows, and group g
// has the rows from offsets[g] up to offsets[g + 1]. A group may be empty.
// Other offsets give an unspecified result, but never lead a kernel outside its
// operands. Products are summed in fp32.

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "shardwright/ir/builder.h"
#include "shardwright/ir/ops/families.h"

namespace shardwright {
namespace {

// The operand of matmul_grouped that is group 0's weight.
constexpr int kFirstWeight = 2;

Inferred InferGrouped(const Signature& s) {
  const bool stacked =
      std::ssize(s.inputs) == kFirstWeight + 1 && s.inputs.back().rank() == 3;
  const int64_t groups =
      stacked ? s.inputs.back().dim(0) : std::ssize(s.inputs) - kFirstWeight;
  SW_RETURN_IF_ERROR(ExpectGroups(std::max<int64_t>(groups, 0)));
  SW_RETURN_IF_ERROR(
      ExpectType("the offsets", s.inputs[1], {DType::kI32, {groups + 1}}));
  const TensorType& x = s.inputs[0];
  const TensorType& weight = s.inputs[kFirstWeight];
  const bool transposed = s.attributes.Bool("transpose_b");
  if (!IsFloat(x.dtype) || x.dtype != weight.dtype || x.rank() != 2 ||
      (!stacked && weight.rank() != 2) ||
      x.dim(1) != weight.dim(transposed ? -1 : -2)) {
    return Invalid("cannot multiply ", ToString(x), " by ", ToString(weight),
                   transposed ? " (transposed)" : "");
  }
  for (const TensorType& other : std::span(s.inputs).subspan(kFirstWeight)) {
    SW_RETURN_IF_ERROR(ExpectType("each weight", other, weight));
  }
  return Types{{x.dtype, {x.dim(0), weight.dim(transposed ? -2 : -1)}}};
}

// Each weight's gradient is a node by itself, so an unwanted one is dead code.
Gradients GroupedGradient(const Backward& b) {
  const Tensor x = b.inputs[0];
  const Tensor offsets = b.inputs[1];
  const bool transposed = b.attributes.Bool("transpose_b");
  Gradients gradients = {
      Apply("matmul_grouped", b.dy, {b.inputs.begin() + 1, b.inputs.end()},
            {{"transpose_b", !transposed}}),
      Tensor()};
  const int64_t groups = std::ssize(b.inputs) - kFirstWeight;
  for (int64_t group = 0; group < groups; ++group) {
    gradients.push_back(
        Apply("matmul_grouped_grad", transposed ? b.dy : x,
              {transposed ? x : b.dy, offsets},
              {{"group", b.inputs.back().rank() == 3 ? kAllGroups : group}},
              {{x.dtype()}}));
  }
  return gradients;
}

// matmul_grouped(x [rows, k], offsets, a weight [k, n] for each group) ->
// [rows, n]: each row times its group's weight. With `transpose_b` the weights
// are [n, k]. One stack [groups, ...] may stand for all the weights.
OpDef GroupedOp() {
  return {.name = "matmul_grouped",
          .arity = kVariadic,
          .attributes = {{"transpose_b", false}},
          .infer = InferGrouped,
          .gradient = GroupedGradient,
          .flops =
              [](const Signature& s) {
                return 2 * s.inputs[0].elements() * s.outputs[0].dim(1);
              },
          .family = OpFamily::kGroupedMatmul,
          .precision = Precision::kCompute};
}

// In both of the ops below, a, b and the offsets are the last three operands.
struct Factors {
  explicit Factors(const Signature& s)
      : a(s.inputs.end()[-3]),
        b(s.inputs.end()[-2]),
        offsets(s.inputs.back()) {}

  int64_t groups() const { return offsets.elements() - 1; }

  TensorType a;
  TensorType b;
  TensorType offsets;
};

absl::StatusOr<Shape> GradShape(const Signature& s) {
  const Factors f(s);
  if (!IsFloat(f.a.dtype) || f.a.dtype != f.b.dtype || f.a.rank() != 2 ||
      f.b.rank() != 2 || f.a.dim(0) != f.b.dim(0)) {
    return Invalid("cannot multiply ", ToString(f.a), " (transposed) by ",
                   ToString(f.b));
  }
  const int64_t group = s.attributes.Int("group");
  if (IsFloat(f.offsets.dtype) || f.offsets.rank() != 1 || group < kAllGroups ||
      group >= f.groups() || f.groups() < 1) {
    return Invalid(ToString(f.offsets), " holds no offsets of group ", group);
  }
  if (group == kAllGroups) return Shape{f.groups(), f.a.dim(1), f.b.dim(1)};
  return Shape{f.a.dim(1), f.b.dim(1)};
}

// Into how many such ops the work on all groups is split.
int64_t Shares(const Signature& s) {
  return s.attributes.Int("group") == kAllGroups ? 1 : Factors(s).groups();
}

// The costs are those of an average group, so they add up to the true total
// over the groups however the rows fall.
OpDef OnOneGroup(OpDef op) {
  op.attributes = {Required<int64_t>("group")};
  op.flops = [](const Signature& s) {
    const Factors f(s);
    return 2 * f.a.elements() * f.b.dim(1) / Shares(s);
  };
  op.bytes = [passes = op.aliasing == Aliasing::kOverwrites ? 2 : 1](
                 const Signature& s) {
    const Factors f(s);
    return ((f.a.bytes() + f.b.bytes()) / Shares(s)) +
           (passes * s.outputs[0].bytes());
  };
  op.family = OpFamily::kGroupedMatmul;
  return op;
}

// matmul_grouped_grad(a [rows, m], b [rows, n], offsets) -> [m, n]: the
// transpose of one group's rows of a, times its rows of b. It is exactly 0 for
// an empty group. The result has the operands' type, or f32. With kAllGroups it
// is the stack [groups, m, n].
OpDef GradOp() {
  return OnOneGroup({.name = "matmul_grouped_grad",
                     .arity = 3,
                     .declares_type = true,
                     .infer = [](const Signature& s) -> Inferred {
                       SW_ASSIGN_OR_RETURN(const Shape shape, GradShape(s));
                       const bool wide = s.outputs[0].dtype == DType::kF32;
                       return Types{
                           {wide ? DType::kF32 : s.inputs[0].dtype, shape}};
                     },
                     .precision = Precision::kCompute,
                     .widens_result = true,
                     .accumulating_form = "matmul_grouped_grad_add"});
}

// matmul_grouped_grad_add(c, a, b, offsets) adds the same to an f32 c.
OpDef GradAddOp() {
  return OnOneGroup({.name = "matmul_grouped_grad_add",
                     .arity = 4,
                     .infer = [](const Signature& s) -> Inferred {
                       SW_ASSIGN_OR_RETURN(const Shape shape, GradShape(s));
                       SW_RETURN_IF_ERROR(ExpectType("the accumulator",
                                                     s.inputs[0],
                                                     {DType::kF32, shape}));
                       return Types{s.inputs[0]};
                     },
                     .aliasing = Aliasing::kOverwrites});
}

}  // namespace

void DefineGroupedMatmulOps(std::vector<OpDef>& ops) {
  ops.insert(ops.end(), {GroupedOp(), GradOp(), GradAddOp()});
}

}  // namespace shardwright

// The ops of joined projections, which ir/joined.h introduces. Products are
// summed in fp32, as a matmul's are.

#include "shardwright/ir/joined.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "shardwright/ir/builder.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/ops/families.h"

namespace shardwright {
namespace {

bool IsFloatMatrix(const TensorType& type) {
  return IsFloat(type.dtype) && type.rank() == 2;
}

// The type of one matrix with the rows of the `count` weights that follow the
// first operand.
absl::StatusOr<TensorType> Stacked(const Signature& s, size_t count) {
  const TensorType& first = s.inputs[0];
  if (count == 0 || !IsFloatMatrix(first) || s.inputs[1].rank() != 2)
    return Invalid("needs a float matrix, and then at least one more");
  TensorType all{first.dtype, {0, s.inputs[1].dim(1)}};
  for (size_t i = 1; i <= count; ++i) {
    const TensorType& weight = s.inputs[i];
    const int64_t rows = weight.rank() == 2 ? weight.dim(0) : 1;
    SW_RETURN_IF_ERROR(
        ExpectType("each weight", weight, {all.dtype, {rows, all.dim(1)}}));
    all.shape[0] += rows;
  }
  return all;
}

Inferred InferJoinedMatmul(const Signature& s) {
  const bool bias = s.attributes.Bool("bias");
  const size_t parts = joined::WeightCount(s.inputs.size(), bias);
  SW_RETURN_IF_ERROR(
      ExpectArity(s, static_cast<int64_t>(1 + (parts * (bias ? 2 : 1)))));
  SW_ASSIGN_OR_RETURN(const TensorType w, Stacked(s, parts));
  const TensorType& x = s.inputs[0];
  SW_RETURN_IF_ERROR(ExpectType("x", x, {w.dtype, {x.dim(0), w.dim(1)}}));
  for (size_t i = 1; bias && i <= parts; ++i) {
    SW_RETURN_IF_ERROR(ExpectType("each bias", s.inputs[parts + i],
                                  {w.dtype, {s.inputs[i].dim(0)}}));
  }
  return Types{{x.dtype, {x.dim(0), w.dim(0)}}};
}

// Each weight's gradient is a node of its own, so that dead code, slices and
// reductions treat it by itself. merge_weight_gradients joins those that stay.
Gradients JoinedMatmulGradient(const Backward& b) {
  const bool bias = b.attributes.Bool("bias");
  const auto parts =
      static_cast<int64_t>(joined::WeightCount(b.inputs.size(), bias));
  const std::vector<Tensor> weights(b.inputs.begin() + 1,
                                    b.inputs.begin() + 1 + parts);
  Gradients gradients = {Apply(joined::kInputGrad, b.dy, weights)};
  Gradients of_biases;
  const Tensor sums = bias ? SumTo(b.dy, {b.dy.dim(1)}) : Tensor();
  int64_t first = 0;
  for (const Tensor& weight : weights) {
    gradients.push_back(Apply(joined::kWeightGrad, b.dy, {b.inputs[0]},
                              {{"first", first}}, {weight.type()}));
    if (bias) {
      of_biases.push_back(Apply("view", sums, {}, {{"offset", first}},
                                {{sums.dtype(), {weight.dim(0)}}}));
    }
    first += weight.dim(0);
  }
  gradients.insert(gradients.end(), of_biases.begin(), of_biases.end());
  return gradients;
}

// joined_matmul(x [rows, width], w [n, width]..., [a bias [n] for each])
// -> [rows, the sum of n]. Each x w^T + bias fills the next n columns.
OpDef JoinedMatmulOp() {
  return {.name = joined::kMatmul,
          .arity = kVariadic,
          .attributes = {{"bias", false}},
          .infer = InferJoinedMatmul,
          .gradient = JoinedMatmulGradient,
          .axes = Axes("m*->m*"),
          .flops =
              [](const Signature& s) {
                return 2 * s.inputs[0].elements() * s.outputs[0].dim(1);
              },
          .family = OpFamily::kMatmul,
          .precision = Precision::kCompute};
}

// joined_matmul_grad(dy, w...) -> the gradient of x. It is rounded once for
// each run of weights that lie together.
OpDef JoinedInputGradOp() {
  return {.name = joined::kInputGrad,
          .arity = kVariadic,
          .infer = [](const Signature& s) -> Inferred {
            SW_ASSIGN_OR_RETURN(const TensorType w,
                                Stacked(s, s.inputs.size() - 1));
            const TensorType& dy = s.inputs[0];
            SW_RETURN_IF_ERROR(
                ExpectType("dy", dy, {w.dtype, {dy.dim(0), w.dim(0)}}));
            return Types{{dy.dtype, {dy.dim(0), w.dim(1)}}};
          },
          .axes = Axes("m*->m*"),
          .flops =
              [](const Signature& s) {
                return 2 * s.inputs[0].elements() * s.outputs[0].dim(1);
              },
          .family = OpFamily::kMatmul};
}

// Checks that the last two operands give these results.
Inferred CheckWeightGrads(const Signature& s, const Types& results) {
  if (s.inputs.size() < 2 || results.empty())
    return Invalid("needs dy, x and at least one result");
  const TensorType& dy = s.inputs.end()[-2];
  const TensorType& x = s.inputs.back();
  if (!IsFloatMatrix(dy) || !IsFloatMatrix(x) || dy.dtype != x.dtype ||
      dy.dim(0) != x.dim(0)) {
    return Invalid("cannot multiply ", ToString(dy), " (transposed) by ",
                   ToString(x));
  }
  const DType dtype = results[0].dtype == DType::kF32 ? DType::kF32 : x.dtype;
  int64_t columns = 0;
  for (const TensorType& result : results) {
    const int64_t rows = result.rank() == 2 ? result.dim(0) : 1;
    SW_RETURN_IF_ERROR(
        ExpectType("each gradient", result, {dtype, {rows, x.dim(1)}}));
    columns += rows;
  }
  const int64_t first = s.attributes.Int("first");
  if (first >= 0 && first <= dy.dim(1) - columns) return results;
  return Invalid(ToString(dy), " has no ", columns, " columns from ", first,
                 " on");
}

int64_t ColumnsRead(const Signature& s) {
  int64_t columns = 0;
  for (const TensorType& result : s.outputs) columns += result.dim(0);
  return columns;
}

// joined_weight_grad(dy [rows, columns], x [rows, width]) -> [n, width]..., as
// declared, in the operands' type or in f32. Each result is d^T x, where d is
// the next n columns of dy, from column `first` on. Other columns are not read.
OpDef JoinedWeightGradOp() {
  return {.name = joined::kWeightGrad,
          .arity = 2,
          .attributes = {{"first", int64_t{0}}},
          .declares_type = true,
          .infer =
              [](const Signature& s) { return CheckWeightGrads(s, s.outputs); },
          .flops =
              [](const Signature& s) {
                return 2 * s.inputs.back().elements() * ColumnsRead(s);
              },
          .bytes =
              [](const Signature& s) {
                const TensorType& x = s.inputs.back();
                int64_t bytes =
                    x.bytes() / x.dim(1) * (x.dim(1) + ColumnsRead(s));
                for (const TensorType& result : s.outputs)
                  bytes += result.bytes() * (s.inputs.size() > 2 ? 2 : 1);
                return bytes;
              },
          .family = OpFamily::kMatmul,
          .widens_result = true,
          .accumulating_form = joined::kWeightGradAdd,
          .plus_form = joined::kWeightGradPlus};
}

// The same with an addend before dy, or with Aliasing::kOverwrites an
// accumulator for each result.
OpDef AddingWeightGradOp(Aliasing aliasing) {
  const OpDef plain = JoinedWeightGradOp();
  OpDef op = WithAddend(plain, aliasing);
  if (aliasing == Aliasing::kOverwrites) op.arity = kVariadic;
  op.infer = [](const Signature& s) {
    const auto addends = std::max<int64_t>(std::ssize(s.inputs) - 2, 0);
    return CheckWeightGrads(s, {s.inputs.begin(), s.inputs.begin() + addends});
  };
  op.flops = plain.flops;
  op.bytes = plain.bytes;
  op.family = plain.family;
  return op;
}

int64_t RotatedElements(const Signature& s) {
  const TensorType& x = s.inputs[0];
  return x.elements() / x.dim(-2) * s.attributes.Int("heads");
}

// joined_rope(x [..., all heads, size], table) is `rope` on the first `heads`
// heads, which are those of q and k. It leaves the others as they are, and in
// place it does not touch them.
OpDef JoinedRopeOp() {
  return {
      .name = joined::kRope,
      .arity = 2,
      .attributes = {Required<int64_t>("heads"), {"inverse", false}},
      .infer = [](const Signature& s) -> Inferred {
        const TensorType& x = s.inputs[0];
        const int64_t heads = s.attributes.Int("heads");
        if (x.rank() < 2 || x.dim(-1) % 2 != 0 || heads < 1 ||
            heads > x.dim(-2)) {
          return Invalid("cannot find ", heads, " heads of an even size in ",
                         ToString(x));
        }
        SW_RETURN_IF_ERROR(
            ExpectType(absl::StrCat("the table for ", ToString(x)), s.inputs[1],
                       {DType::kF32, Appended(Leading(x, 2), x.dim(-1))}));
        return LikeFirst(s);
      },
      .gradient =
          [](const Backward& b) {
            Attributes back = b.attributes;
            back.Set("inverse", !b.attributes.Bool("inverse"));
            return Gradients{Apply(joined::kRope, b.dy, {b.inputs[1]}, back)};
          },
      .axes = Axes("...**,...*->...**"),
      .bytes =
          [](const Signature& s) {
            return (2 * RotatedElements(s) * SizeOf(s.inputs[0].dtype)) +
                   s.inputs[1].bytes();
          },
      .aliasing = Aliasing::kMayReuse,
      .float32_input = 1};
}

Inferred InferGate(const Signature& s) {
  const TensorType& x = s.inputs[0];
  SW_RETURN_IF_ERROR(ExpectRows(x));
  if (x.dim(-1) % 2 != 0) return Invalid("cannot halve ", ToString(x));
  const std::string& activation = s.attributes.String("activation");
  if (std::ranges::count(joined::kGateActivations, activation) == 0)
    return Invalid("cannot gate with '", activation, "'");
  return Types{{x.dtype, Appended(Leading(x), x.dim(-1) / 2)}};
}

// gate(x [..., 2n]) -> activation(the first n of each row) * the last n. It and
// its gradient round where those two ops and their gradients would.
OpDef GateOp() {
  return {.name = joined::kGate,
          .attributes = {Required<std::string>("activation")},
          .infer = InferGate,
          .gradient =
              [](const Backward& b) {
                return Gradients{Apply(joined::kGateGrad, b.inputs[0], {b.dy},
                                       b.attributes)};
              },
          .axes = Axes("...*->...*")};
}

// gate_grad(x, dy) -> dx.
OpDef GateGradOp() {
  return {.name = joined::kGateGrad,
          .arity = 2,
          .attributes = {Required<std::string>("activation")},
          .infer = [](const Signature& s) -> Inferred {
            SW_ASSIGN_OR_RETURN(const Types y, InferGate(s));
            SW_RETURN_IF_ERROR(ExpectType("dy", s.inputs[1], y[0]));
            return LikeFirst(s);
          },
          .axes = Axes("...*,...*->...*"),
          .aliasing = Aliasing::kMayReuse};
}

}  // namespace

void DefineJoinedOps(std::vector<OpDef>& ops) {
  ops.insert(ops.end(),
             {JoinedMatmulOp(), JoinedInputGradOp(), JoinedWeightGradOp(),
              AddingWeightGradOp(Aliasing::kMayReuse),
              AddingWeightGradOp(Aliasing::kOverwrites), JoinedRopeOp(),
              GateOp(), GateGradOp()});
}

}  // namespace shardwright

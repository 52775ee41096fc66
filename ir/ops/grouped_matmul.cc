// Matrix products on groups of rows whose sizes are known only at run time.
// `offsets`, i32[groups + 1], rises within the rows, and group g has those from
// offsets[g] up to offsets[g + 1]. A group may be empty. A row of no group is
// neither read nor written.
// Other offsets give an unspecified result, but never lead a kernel outside its
// operands. Products are summed in fp32.
//
// Two attributes are for fusions. Only CUDA has kernels for them, and only for
// 16-bit operands. ir/grouped_form.h says where their operands go.
//
//   `gathered`  One factor is given as tokens, with `sources`, i32[rows]. Its
//               row r is the token sources[r], or zeros if there is no such.
//   `addend`    The result is added to a matrix before it is rounded.
//
// The attribute `kernel` asks a back end for one of its kernels by name.

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "shardwright/ir/builder.h"
#include "shardwright/ir/grouped_form.h"
#include "shardwright/ir/ops/families.h"

namespace shardwright {
namespace {

// The type of the factor that may be gathered, as the product sees it.
absl::StatusOr<TensorType> GatheredType(const Signature& s,
                                        const GroupedForm& form) {
  if (form.addends < 0 ||
      std::max(form.b(), form.offsets()) >= std::ssize(s.inputs)) {
    return Invalid("needs two factors and the offsets of their groups");
  }
  const TensorType& tokens = s.inputs[form.tokens()];
  if (!form.gathered) return tokens;
  const TensorType& sources = s.inputs[form.sources()];
  if (!IsNarrow(tokens.dtype) || tokens.rank() != 2 ||
      sources.dtype != DType::kI32 || sources.rank() != 1) {
    return Invalid("gathers from a 16-bit matrix by a vector of i32, not from ",
                   ToString(tokens), " by ", ToString(sources));
  }
  return TensorType{tokens.dtype, {sources.dim(0), tokens.dim(1)}};
}

Inferred InferGrouped(const Signature& s) {
  const GroupedForm form = GroupedForm::Of(s.attributes, s.inputs.size());
  SW_ASSIGN_OR_RETURN(const TensorType x, GatheredType(s, form));
  const auto weights = std::span(s.inputs).subspan(form.b());
  const TensorType& weight = weights.front();
  const bool stacked = weights.size() == 1 && weight.rank() == 3;
  const int64_t groups = stacked ? weight.dim(0) : std::ssize(weights);
  SW_RETURN_IF_ERROR(ExpectGroups(groups));
  SW_RETURN_IF_ERROR(ExpectType("the offsets", s.inputs[form.offsets()],
                                {DType::kI32, {groups + 1}}));
  const bool transposed = s.attributes.Bool("transpose_b");
  if (!IsFloat(x.dtype) || x.dtype != weight.dtype || x.rank() != 2 ||
      (!stacked && weight.rank() != 2) ||
      x.dim(1) != weight.dim(transposed ? -1 : -2)) {
    return Invalid("cannot multiply ", ToString(x), " by ", ToString(weight),
                   transposed ? " (transposed)" : "");
  }
  for (const TensorType& other : weights) {
    SW_RETURN_IF_ERROR(ExpectType("each weight", other, weight));
  }
  const TensorType result{x.dtype,
                          {x.dim(0), weight.dim(transposed ? -2 : -1)}};
  if (form.addends > 0) {
    if (!IsNarrow(x.dtype)) return Invalid("takes an addend only in 16 bits");
    SW_RETURN_IF_ERROR(ExpectType("the addend", s.inputs[0], result));
  }
  return Types{result};
}

// Each weight's gradient is a node by itself, so an unwanted one is dead code.
Gradients GroupedGradient(const Backward& b) {
  const GroupedForm form = GroupedForm::Of(b.attributes, b.inputs.size());
  if (form.gathered || form.addends > 0) {
    return {Fail(b.dy, "matmul_grouped", "has no gradient once it is fused")};
  }
  const Tensor x = b.inputs[form.a()];
  const Tensor offsets = b.inputs[form.offsets()];
  const bool transposed = b.attributes.Bool("transpose_b");
  const int64_t parts = b.attributes.Int("parts");
  Gradients gradients = {
      Apply("matmul_grouped", b.dy, {b.inputs.begin() + 1, b.inputs.end()},
            {{"transpose_b", !transposed}, {"parts", parts}}),
      Tensor()};
  const int64_t groups = std::ssize(b.inputs) - form.b();
  for (int64_t group = 0; group < groups; ++group) {
    gradients.push_back(
        Apply("matmul_grouped_grad", transposed ? b.dy : x,
              {transposed ? x : b.dy, offsets},
              {{"group", b.inputs.back().rank() == 3 ? kAllGroups : group},
               {"parts", parts}},
              {{x.dtype()}}));
  }
  return gradients;
}

// matmul_grouped(x [rows, k], offsets, a weight [k, n] for each group) ->
// [rows, n]: each row times its group's weight. With `transpose_b` the weights
// are [n, k]. One stack [groups, ...] may stand for all the weights.
OpDef GroupedOp() {
  return {
      .name = "matmul_grouped",
      .arity = kVariadic,
      .attributes = {{"transpose_b", false},
                     {"gathered", false},
                     {"addend", false},
                     {"kernel", std::string()},
                     Parts()},
      .infer = InferGrouped,
      .gradient = GroupedGradient,
      .flops =
          [](const Signature& s) {
            const int a = GroupedForm::Of(s.attributes, s.inputs.size()).a();
            return OwnShare(2 * s.outputs[0].elements() * s.inputs[a].dim(1),
                            s);
          },
      .bytes =
          [](const Signature& s) {
            const int a = GroupedForm::Of(s.attributes, s.inputs.size()).a();
            return BytesWithOwnRows(
                s, s.inputs[a].bytes() + ((a + 1) * s.outputs[0].bytes()));
          },
      .family = OpFamily::kGroupedMatmul,
      .aliasing_rule =
          [](const Attributes& attributes) {
            return attributes.Bool("addend") ? Aliasing::kMayReuse
                                             : Aliasing::kNone;
          },
      .precision = Precision::kCompute};
}

// The shape of each of the `results` gradients.
absl::StatusOr<Shape> GradShape(const Signature& s, const GroupedForm& form,
                                int64_t results) {
  SW_ASSIGN_OR_RETURN(const TensorType b, GatheredType(s, form));
  const TensorType& a = s.inputs[form.a()];
  if (!IsFloat(a.dtype) || a.dtype != b.dtype || a.rank() != 2 ||
      b.rank() != 2 || a.dim(0) != b.dim(0)) {
    return Invalid("cannot multiply ", ToString(a), " (transposed) by ",
                   ToString(b));
  }
  const TensorType& offsets = s.inputs[form.offsets()];
  const int64_t groups = offsets.elements() - 1;
  SW_RETURN_IF_ERROR(ExpectGroups(groups));
  const int64_t group = s.attributes.Int("group");
  if (IsFloat(offsets.dtype) || offsets.rank() != 1 || results < 1 ||
      (group == kAllGroups ? results > 1
                           : group < 0 || group > groups - results)) {
    return Invalid(ToString(offsets), " holds no offsets for ", results,
                   " results from group ", group, " on");
  }
  if (group == kAllGroups) return Shape{groups, a.dim(1), b.dim(1)};
  return Shape{a.dim(1), b.dim(1)};
}

// The part of a total over all groups that falls to the op's groups, if those
// are average. So costs add up to the true total however the rows fall.
int64_t ShareOf(int64_t total, const Signature& s) {
  total = OwnShare(total, s);
  if (s.attributes.Int("group") == kAllGroups) return total;
  return total / (s.inputs.back().elements() - 1) * std::ssize(s.outputs);
}

// Fills in what the two ops below have in common.
OpDef OfWeights(OpDef op) {
  op.arity = kVariadic;
  op.attributes = {Required<int64_t>("group"),
                   {"gathered", false},
                   {"kernel", std::string()},
                   Parts()};
  op.flops = [](const Signature& s) {
    const int a = GroupedForm::Of(s.attributes, s.inputs.size()).a();
    return ShareOf(2 * s.inputs[a].elements() * s.outputs[0].dim(-1), s);
  };
  op.bytes = [](const Signature& s) {
    const GroupedForm form = GroupedForm::Of(s.attributes, s.inputs.size());
    return ShareOf(s.inputs[form.a()].bytes() + s.inputs[form.b()].bytes(), s) +
           ((form.addends + std::ssize(s.outputs)) * s.outputs[0].bytes());
  };
  op.family = OpFamily::kGroupedMatmul;
  return op;
}

Inferred InferWeightGradients(const Signature& s) {
  const GroupedForm form = GroupedForm::Of(s.attributes, s.inputs.size());
  SW_RETURN_IF_ERROR(ExpectArity(s, std::ssize(s.inputs) - form.addends));
  SW_ASSIGN_OR_RETURN(const Shape shape,
                      GradShape(s, form, std::ssize(s.outputs)));
  const bool wide = s.outputs[0].dtype == DType::kF32;
  return Types(s.outputs.size(),
               TensorType{wide ? DType::kF32 : s.inputs[0].dtype, shape});
}

// matmul_grouped_grad(a [rows, m], b [rows, n], offsets) -> [m, n]: the
// transpose of one group's rows of a, times its rows of b. It is exactly 0 for
// an empty group. The result has the operands' type, or f32. Any further
// results that are declared are those of the groups that follow. With
// kAllGroups the one result is the stack [groups, m, n].
OpDef GradOp() {
  return OfWeights({.name = "matmul_grouped_grad",
                    .declares_type = true,
                    .infer = InferWeightGradients,
                    .precision = Precision::kCompute,
                    .widens_result = true,
                    .accumulating_form = "matmul_grouped_grad_add"});
}

Inferred InferWeightAccumulators(const Signature& s) {
  const GroupedForm form = GroupedForm::Of(s.attributes, s.inputs.size());
  SW_ASSIGN_OR_RETURN(const Shape shape, GradShape(s, form, form.addends));
  Types accumulators(s.inputs.begin(), s.inputs.begin() + form.addends);
  for (const TensorType& type : accumulators) {
    SW_RETURN_IF_ERROR(
        ExpectType("an accumulator", type, {DType::kF32, shape}));
  }
  return accumulators;
}

// matmul_grouped_grad_add(c..., a, b, offsets) adds the same to each f32 c.
OpDef GradAddOp() {
  return OfWeights({.name = "matmul_grouped_grad_add",
                    .infer = InferWeightAccumulators,
                    .aliasing = Aliasing::kOverwrites});
}

// Checks rows [rows, n] and their offsets, and gives the shape [groups, n].
absl::StatusOr<Shape> OneRowPerGroup(const Signature& s) {
  const TensorType& x = s.inputs[0];
  const TensorType& offsets = s.inputs[1];
  if (!IsFloat(x.dtype) || x.rank() != 2 || IsFloat(offsets.dtype) ||
      offsets.rank() != 1) {
    return Invalid("needs a float matrix and i32 offsets, not ", ToString(x),
                   " and ", ToString(offsets));
  }
  SW_RETURN_IF_ERROR(ExpectGroups(offsets.dim(0) - 1));
  return Shape{offsets.dim(0) - 1, x.dim(1)};
}

// add_grouped(x [rows, n], offsets, bias [groups, n]) -> each row plus its
// group's bias.
OpDef AddGroupedOp() {
  return {.name = "add_grouped",
          .arity = 3,
          .infer = [](const Signature& s) -> Inferred {
            SW_ASSIGN_OR_RETURN(const Shape shape, OneRowPerGroup(s));
            SW_RETURN_IF_ERROR(ExpectType("the bias", s.inputs[2],
                                          {s.inputs[0].dtype, shape}));
            return LikeFirst(s);
          },
          .gradient =
              [](const Backward& b) {
                return Gradients{b.dy, Tensor(),
                                 Apply("sum_grouped", b.dy, {b.inputs[1]})};
              },
          .axes = Axes("*n,*,*n->*n"),
          .aliasing = Aliasing::kMayReuse};
}

// sum_grouped(x [rows, n], offsets) -> f32[groups, n]: the sum of each group's
// rows.
OpDef SumGroupedOp() {
  return {.name = "sum_grouped",
          .arity = 2,
          .infer = [](const Signature& s) -> Inferred {
            SW_ASSIGN_OR_RETURN(const Shape shape, OneRowPerGroup(s));
            return Types{{DType::kF32, shape}};
          }};
}

}  // namespace

void DefineGroupedMatmulOps(std::vector<OpDef>& ops) {
  ops.insert(ops.end(), {GroupedOp(), GradOp(), GradAddOp(), AddGroupedOp(),
                         SumGroupedOp()});
}

}  // namespace shardwright

// Ops that normalise each row: each run along the last axis.

#include <algorithm>
#include <vector>

#include "shardwright/ir/builder.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/ops/families.h"

namespace shardwright {
namespace {

Inferred InferSoftmax(const Signature& s) {
  SW_RETURN_IF_ERROR(ExpectRows(s.inputs[0]));
  return s.inputs;
}

void DefineSoftmaxOps(std::vector<OpDef>& ops) {
  ops.push_back({.name = "softmax",
                 .infer = InferSoftmax,
                 .gradient =
                     [](const Backward& b) {
                       const Tensor y = Cast(b.outputs[0], DType::kF32);
                       const Tensor dy = Cast(b.dy, DType::kF32);
                       return Gradients{y * (dy - Sum(dy * y, -1, true))};
                     },
                 .axes = Axes("...*->...*"),
                 .precision = Precision::kFloat32});
  ops.push_back({.name = "log_softmax",
                 .infer = InferSoftmax,
                 .gradient =
                     [](const Backward& b) {
                       const Tensor p = Exp(Cast(b.outputs[0], DType::kF32));
                       const Tensor dy = Cast(b.dy, DType::kF32);
                       return Gradients{dy - (p * Sum(dy, -1, true))};
                     },
                 .axes = Axes("...*->...*"),
                 .precision = Precision::kFloat32});
}

TensorType WeightOf(const TensorType& x) { return {x.dtype, {x.dim(-1)}}; }

TensorType StatisticsOf(const TensorType& x) {
  return {DType::kF32, {x.elements() / x.dim(-1), 2}};
}

// Both gradient ops begin with dy, x and the statistics.
absl::Status CheckGradientOperands(const Signature& s) {
  const TensorType& dy = s.inputs[0];
  SW_RETURN_IF_ERROR(ExpectRows(dy));
  SW_RETURN_IF_ERROR(ExpectType("x", s.inputs[1], dy));
  return ExpectType("the statistics", s.inputs[2], StatisticsOf(dy));
}

std::vector<AttributeSpec> NormAttributes() {
  return {Required<double>("epsilon"), {"center", false}, {"bias", false}};
}

// Gives y and the statistics, for an op whose operand `weight` is the weight.
Inferred InferNorm(const Signature& s, int weight) {
  SW_RETURN_IF_ERROR(
      ExpectArity(s, weight + (s.attributes.Bool("bias") ? 2 : 1)));
  const TensorType& x = s.inputs[0];
  SW_RETURN_IF_ERROR(ExpectRows(x));
  for (int i = weight; i < std::ssize(s.inputs); ++i) {
    SW_RETURN_IF_ERROR(
        ExpectType(absl::StrCat(i == weight ? "the weight" : "the bias",
                                " for ", ToString(x)),
                   s.inputs[i], WeightOf(x)));
  }
  return Types{x, StatisticsOf(x)};
}

Gradients NormGradient(const Backward& b) {
  const Tensor x = b.inputs[0];
  const Tensor statistics = b.outputs[1];
  Gradients gradients(b.inputs.size());
  // The parameters' go first, so that the other can overwrite dy.
  if (b.attributes.Bool("bias")) {
    gradients[2] = SumTo(b.dy, b.inputs[2].shape());
  }
  gradients[1] = Apply("norm_weight_grad", b.dy, {x, statistics});
  gradients[0] = Apply("norm_grad", b.dy, {x, statistics, b.inputs[1]},
                       {{"center", b.attributes.Bool("center")}});
  return gradients;
}

// norm(x, weight, [bias]) -> y, statistics f32[rows, 2] holding each row's mean
// and rstd. y = (x - mean) * rstd * weight + bias, and
// rstd = 1 / sqrt(average((x - mean)^2) + epsilon). Without `center` the mean
// is taken as 0, which makes it RMS normalisation.
OpDef NormOp() {
  return {.name = "norm",
          .arity = kVariadic,
          .attributes = NormAttributes(),
          .infer = [](const Signature& s) { return InferNorm(s, 1); },
          .gradient = NormGradient,
          .axes = Axes("...*->...*")};
}

// add_norm(a, b, weight, [bias]) -> x = a + b, then what norm gives for that x.
OpDef AddNormOp() {
  return {.name = "add_norm",
          .arity = kVariadic,
          .attributes = NormAttributes(),
          .infer = [](const Signature& s) -> Inferred {
            SW_ASSIGN_OR_RETURN(Types results, InferNorm(s, 2));
            SW_RETURN_IF_ERROR(ExpectType("b", s.inputs[1], s.inputs[0]));
            results.insert(results.begin(), s.inputs[0]);
            return results;
          },
          .aliasing = Aliasing::kMayReuse,
          .reusable_inputs = 2};
}

// norm_grad(dy, x, statistics, weight) -> dx
OpDef NormGradOp() {
  return {.name = "norm_grad",
          .arity = 4,
          .attributes = {{"center", false}},
          .infer = [](const Signature& s) -> Inferred {
            SW_RETURN_IF_ERROR(CheckGradientOperands(s));
            SW_RETURN_IF_ERROR(
                ExpectType("the weight", s.inputs[3], WeightOf(s.inputs[0])));
            return Types{s.inputs[0]};
          },
          .aliasing = Aliasing::kMayReuse,
          .plus_form = "norm_grad_plus"};
}

// norm_grad_sums([addend], dy, x, statistics, weight) -> dx, dweight, [the sum
// of dy's rows], [the sum of dx's rows], from one visit to each row. dx is what
// norm_grad gives, or with `addend` norm_grad_plus. The others are f32[width].
OpDef NormGradSumsOp() {
  return {.name = "norm_grad_sums",
          .arity = kVariadic,
          .attributes = {{"center", false},
                         {"addend", false},
                         {"sum_dy", false},
                         {"sum_dx", false}},
          .infer = [](const Signature& s) -> Inferred {
            const bool adds = s.attributes.Bool("addend");
            SW_RETURN_IF_ERROR(ExpectArity(s, adds ? 5 : 4));
            SW_ASSIGN_OR_RETURN(
                Types results,
                FindOp(adds ? "norm_grad_plus" : "norm_grad")->infer(s));
            const TensorType sum{DType::kF32, {results[0].dim(-1)}};
            results.push_back(sum);
            for (const char* name : {"sum_dy", "sum_dx"}) {
              if (s.attributes.Bool(name)) results.push_back(sum);
            }
            return results;
          },
          .workspace =
              [](const Signature& s, const Target& /*target*/) {
                const int64_t rows = s.inputs.end()[-2].dim(0);
                return std::min(rows, kMaxPartials) * s.outputs[1].bytes() *
                       (std::ssize(s.outputs) - 1);
              },
          .aliasing = Aliasing::kMayReuse,
          .reusable_inputs = 2};
}

// norm_weight_grad(dy, x, statistics) -> f32[width], the sum over rows of
// dy * (x - mean) * rstd.
OpDef NormWeightGradOp() {
  return {.name = "norm_weight_grad",
          .arity = 3,
          .infer = [](const Signature& s) -> Inferred {
            SW_RETURN_IF_ERROR(CheckGradientOperands(s));
            return Types{{DType::kF32, {s.inputs[0].dim(-1)}}};
          },
          .workspace =
              [](const Signature& s, const Target& /*target*/) {
                const int64_t rows = s.inputs[2].dim(0);
                return std::min(rows, kMaxPartials) * s.outputs[0].bytes();
              }};
}

}  // namespace

void DefineNormalizationOps(std::vector<OpDef>& ops) {
  DefineSoftmaxOps(ops);
  OpDef plus = WithAddend(NormGradOp(), Aliasing::kMayReuse);
  plus.reusable_inputs = 2;
  ops.insert(ops.end(), {NormOp(), AddNormOp(), NormGradOp(), plus,
                         NormGradSumsOp(), NormWeightGradOp()});
}

}  // namespace shardwright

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
                 .precision = Precision::kFloat32});
  ops.push_back({.name = "log_softmax",
                 .infer = InferSoftmax,
                 .gradient =
                     [](const Backward& b) {
                       const Tensor p = Exp(Cast(b.outputs[0], DType::kF32));
                       const Tensor dy = Cast(b.dy, DType::kF32);
                       return Gradients{dy - (p * Sum(dy, -1, true))};
                     },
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

// norm(x, weight) -> y, statistics f32[rows, 2] holding each row's mean and
// rstd. y = (x - mean) * rstd * weight, and
// rstd = 1 / sqrt(average((x - mean)^2) + epsilon). Without `center` the mean
// is taken as 0, which makes it RMS normalisation.
OpDef NormOp() {
  return {.name = "norm",
          .arity = 2,
          .attributes = {Required<double>("epsilon"), {"center", false}},
          .infer = [](const Signature& s) -> Inferred {
            const TensorType& x = s.inputs[0];
            SW_RETURN_IF_ERROR(ExpectRows(x));
            SW_RETURN_IF_ERROR(
                ExpectType(absl::StrCat("the weight for ", ToString(x)),
                           s.inputs[1], WeightOf(x)));
            return Types{x, StatisticsOf(x)};
          },
          .gradient =
              [](const Backward& b) {
                const Tensor x = b.inputs[0];
                const Tensor statistics = b.outputs[1];
                // The weight's goes first, so that the other can overwrite dy.
                const Tensor dweight =
                    Apply("norm_weight_grad", b.dy, {x, statistics});
                return Gradients{
                    Apply("norm_grad", b.dy, {x, statistics, b.inputs[1]},
                          {{"center", b.attributes.Bool("center")}}),
                    dweight};
              }};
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
          .aliasing = Aliasing::kMayReuse};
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
  ops.insert(ops.end(), {NormOp(), NormGradOp(), NormWeightGradOp()});
}

}  // namespace shardwright

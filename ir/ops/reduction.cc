// Reductions along one axis, which stays in the result with size 1.

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "shardwright/ir/functions.h"
#include "shardwright/ir/ops/families.h"

namespace shardwright {
namespace {

// A small result leaves a device idle unless the axis is split as well.
int64_t ReductionWorkspace(const Signature& s, const Target& /*target*/) {
  const int64_t results = s.outputs[0].elements();
  const int64_t length = s.inputs[0].elements() / results;
  return results > 16384 ? 0 : std::min(length, kMaxPartials) * results * 4;
}

OpDef Reduction(std::string name, bool widens) {
  return {.name = std::move(name),
          .attributes = {Required<int64_t>("axis")},
          .infer = [widens](const Signature& s) -> Inferred {
            TensorType type = s.inputs[0];
            const int64_t axis = s.attributes.Int("axis");
            SW_RETURN_IF_ERROR(ExpectFloat(type));
            SW_RETURN_IF_ERROR(ExpectAxis(type, axis));
            type.shape[axis] = 1;
            if (widens) type.dtype = DType::kF32;
            return Types{type};
          },
          .axes = AllButAxis,
          .workspace = ReductionWorkspace};
}

// gelu_grad_sum(dy, x) -> what gelu_grad gives, or with `tanh` gelu_tanh_grad,
// and the sum of that result's rows, f32[width].
OpDef GeluGradSumOp() {
  return {.name = "gelu_grad_sum",
          .arity = 2,
          .attributes = {{"tanh", false}},
          .infer = [](const Signature& s) -> Inferred {
            const TensorType& dy = s.inputs[0];
            SW_RETURN_IF_ERROR(ExpectRows(dy));
            SW_RETURN_IF_ERROR(ExpectType("x", s.inputs[1], dy));
            return Types{dy, {DType::kF32, {dy.dim(-1)}}};
          },
          .workspace =
              [](const Signature& s, const Target& /*target*/) {
                const int64_t rows = Elements(Leading(s.inputs[0]));
                return std::min(rows, kMaxPartials) * s.outputs[1].bytes();
              },
          .aliasing = Aliasing::kMayReuse,
          .reusable_inputs = 2};
}

}  // namespace

Tensor SumTo(Tensor x, const Shape& shape) {
  const Shape from = x.shape();
  if (Elements(from) == Elements(shape)) return Reshape(x, shape);
  Shape to = shape;
  to.insert(to.begin(), from.size() - std::min(from.size(), to.size()), 1);

  // Each run of neighbouring broadcast axes takes one sum.
  int64_t outer = 1;
  for (size_t axis = 0; axis < from.size();) {
    int64_t run = 1;
    for (; axis < from.size() && to[axis] == 1; ++axis) run *= from[axis];
    if (run > 1) x = Sum(Reshape(x, {outer, run, -1}), 1, /*keep_axis=*/true);
    if (axis < from.size()) outer *= from[axis++];
  }
  return Reshape(x, shape);
}

void DefineReductionOps(std::vector<OpDef>& ops) {
  // The result is f32 whatever the operand is.
  OpDef sum = Reduction("sum", /*widens=*/true);
  sum.gradient = [](const Backward& b) {
    const Tensor x = b.inputs[0];
    const Tensor dy = x.dtype() == DType::kF32 ? b.dy : Cast(b.dy, x.dtype());
    return Gradients{Broadcast(dy, x.shape())};
  };
  ops.push_back(std::move(sum));

  // NaN if any element is. Tied elements share the gradient equally.
  OpDef max = Reduction("max", /*widens=*/false);
  max.gradient = [](const Backward& b) {
    const Tensor chosen = Equal(b.inputs[0], b.outputs[0]);
    const Tensor ties = Sum(chosen, b.attributes.Int("axis"), true);
    return Gradients{chosen * (b.dy / Cast(ties, b.dy.dtype()))};
  };
  ops.push_back(std::move(max));
  ops.push_back(GeluGradSumOp());
}

}  // namespace shardwright

// Ops that make each element of the result from one element of each operand.

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "shardwright/ir/builder.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/ops/families.h"

namespace shardwright {
namespace {

using Rule = std::function<Gradients(const Backward&)>;

// `slope` takes dy, x and y, and gives dx.
OpDef Unary(std::string name,
            const std::function<Tensor(Tensor, Tensor, Tensor)>& slope,
            Precision precision = Precision::kFollow) {
  return {.name = std::move(name),
          .infer = LikeFirst,
          .gradient =
              [slope](const Backward& b) {
                return Gradients{slope(b.dy, b.inputs[0], b.outputs[0])};
              },
          .aliasing = Aliasing::kMayReuse,
          .precision = precision};
}

// Defines `name`, and `name`_grad(dy, x) = dy * f'(x) on operands of one shape.
// Where f has a corner, f' is 0.
void DefineActivation(const std::string& name, std::vector<OpDef>& ops) {
  const std::string grad = name + "_grad";
  ops.push_back(Unary(name, [grad](Tensor dy, Tensor x, Tensor /*y*/) {
    return Apply(grad, dy, {x});
  }));
  ops.push_back({.name = grad,
                 .arity = 2,
                 .infer = [](const Signature& s) -> Inferred {
                   SW_RETURN_IF_ERROR(
                       ExpectType("x", s.inputs[1], s.inputs[0]));
                   return LikeFirst(s);
                 },
                 .aliasing = Aliasing::kMayReuse,
                 .reusable_inputs = 2});
}

Inferred InferBinary(const Signature& s) {
  const TensorType& a = s.inputs[0];
  const TensorType& b = s.inputs[1];
  SW_RETURN_IF_ERROR(ExpectFloat(a));
  if (a.dtype != b.dtype) {
    return Invalid(ToString(a), " and ", ToString(b),
                   " differ in element type; use Cast");
  }
  SW_ASSIGN_OR_RETURN(const Shape shape, BroadcastShapes(a, b));
  return Types{{a.dtype, shape}};
}

// The operands broadcast. `rule` gives gradients of the result's shape.
OpDef Binary(std::string name, const Rule& rule) {
  return {.name = std::move(name),
          .arity = 2,
          .infer = InferBinary,
          .gradient =
              [rule](const Backward& b) {
                Gradients gradients = rule(b);
                for (size_t i = 0; i < gradients.size(); ++i) {
                  gradients[i] = SumTo(gradients[i], b.inputs[i].shape());
                }
                return gradients;
              },
          .aliasing = Aliasing::kMayReuse,
          .reusable_inputs = 2};
}

// The operand that was chosen gets the gradient; at a tie each gets half.
Gradients ChosenGradient(const Backward& b) {
  const Tensor first = Equal(b.inputs[0], b.outputs[0]);
  const Tensor second = Equal(b.inputs[1], b.outputs[0]);
  const Tensor share = b.dy / (first + second);
  return {share * first, share * second};
}

void DefineUnaryOps(std::vector<OpDef>& ops) {
  // Their results span too many magnitudes, or cancel too much, for 16 bits.
  constexpr Precision kWide = Precision::kFloat32;
  ops.push_back(Unary(
      "exp", [](Tensor dy, Tensor /*x*/, Tensor y) { return dy * y; }, kWide));
  ops.push_back(Unary(
      "log", [](Tensor dy, Tensor x, Tensor /*y*/) { return dy / x; }, kWide));
  ops.push_back(Unary(
      "sqrt", [](Tensor dy, Tensor /*x*/, Tensor y) { return dy / y * 0.5; },
      kWide));
  ops.push_back(Unary(
      "rsqrt", [](Tensor dy, Tensor x, Tensor y) { return dy * y / x * -0.5; },
      kWide));
  // gelu is x * Phi(x), and gelu_tanh its tanh approximation. relu keeps a NaN.
  // tanh and sigmoid take their slopes from x too: in 16 bits their results
  // round to 1 long before the slopes vanish.
  for (const char* name :
       {"abs", "relu", "silu", "gelu", "gelu_tanh", "sigmoid", "tanh"}) {
    DefineActivation(name, ops);
  }

  // 1 or 0.
  ops.push_back({.name = "is_finite",
                 .infer = LikeFirst,
                 .gradient = NoGradient,
                 .aliasing = Aliasing::kMayReuse});

  // x * scale + shift.
  ops.push_back({.name = "affine",
                 .attributes = {{"scale", 1.0}, {"shift", 0.0}},
                 .infer = LikeFirst,
                 .gradient =
                     [](const Backward& b) {
                       const double scale = b.attributes.Float("scale");
                       return Gradients{scale == 1 ? b.dy : b.dy * scale};
                     },
                 .aliasing = Aliasing::kMayReuse});

  // From any type to a float type, rounding to nearest, ties to even.
  ops.push_back({.name = "cast",
                 .declares_type = true,
                 .infer = [](const Signature& s) -> Inferred {
                   if (!IsFloat(s.outputs[0].dtype)) {
                     return Invalid("cannot cast ", ToString(s.inputs[0]),
                                    " to an integer type");
                   }
                   return Types{{s.outputs[0].dtype, s.inputs[0].shape}};
                 },
                 .gradient = [](const Backward& b) { return Gradients{b.dy}; },
                 .precision = Precision::kKeep,
                 .widens_result = true});
}

void DefineBinaryOps(std::vector<OpDef>& ops) {
  ops.push_back(
      Binary("add", [](const Backward& b) { return Gradients{b.dy, b.dy}; }));
  ops.push_back(
      Binary("sub", [](const Backward& b) { return Gradients{b.dy, -b.dy}; }));
  ops.push_back(Binary("mul", [](const Backward& b) {
    return Gradients{b.dy * b.inputs[1], b.dy * b.inputs[0]};
  }));
  ops.push_back(Binary("div", [](const Backward& b) {
    const Tensor da = b.dy / b.inputs[1];
    return Gradients{da, -(da * b.outputs[0])};
  }));
  // NaN if either operand is.
  ops.push_back(Binary("maximum", ChosenGradient));
  ops.push_back(Binary("minimum", ChosenGradient));
  // 1 or 0.
  ops.push_back(Binary("equal", NoGradient));
  ops.push_back(Binary("greater", NoGradient));
}

// dropout(x, key), with the key that kRandomKeyInput describes. Element i has
// the place p = key[3] * (elements / samples) + i in the global batch, and the
// draw u = UnitFloat(Philox(seed, stream, step, p / 4).word[p % 4]). The result
// is x * float(1 / (1 - rate)) where u >= float(rate), and 0 elsewhere.
OpDef DropoutOp() {
  return {
      .name = "dropout",
      .arity = 2,
      .attributes = {Required<double>("rate"), Required<int64_t>("stream"),
                     Required<int64_t>("samples")},
      .infer = [](const Signature& s) -> Inferred {
        const TensorType& x = s.inputs[0];
        const int64_t samples = s.attributes.Int("samples");
        SW_RETURN_IF_ERROR(ExpectRows(x));
        SW_RETURN_IF_ERROR(ExpectType("key", s.inputs[1], {DType::kI32, {4}}));
        if (samples < 1 || x.dim(0) % samples != 0) {
          return Invalid("axis 0 of ", ToString(x), " must run over the ",
                         samples, " samples");
        }
        return Types{x};
      },
      .gradient =
          [](const Backward& b) {
            return Gradients{
                Apply("dropout", b.dy, {b.inputs[1]}, b.attributes)};
          },
      .aliasing = Aliasing::kMayReuse};
}

}  // namespace

void DefineElementwiseOps(std::vector<OpDef>& ops) {
  const size_t first = ops.size();
  DefineUnaryOps(ops);
  DefineBinaryOps(ops);
  for (size_t i = first; i < ops.size(); ++i) ops[i].elementwise = true;
  // Its result depends on an element's place too.
  ops.push_back(DropoutOp());
}

}  // namespace shardwright

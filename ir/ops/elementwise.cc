// Ops that make each element of the result from one element of each operand.

#include <cmath>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "shardwright/ir/builder.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/ops/families.h"

namespace shardwright {
namespace {

// `slope` takes dy, x and y, and gives dx. It is empty if no gradient flows.
OpDef Unary(std::string name,
            const std::function<Tensor(Tensor, Tensor, Tensor)>& slope,
            Precision precision = Precision::kFollow) {
  return {.name = std::move(name),
          .infer = LikeFirst,
          .gradient =
              [slope](const Backward& b) {
                if (!slope) return Gradients{};
                return Gradients{slope(b.dy, b.inputs[0], b.outputs[0])};
              },
          .aliasing = Aliasing::kMayReuse,
          .precision = precision};
}

// Defines `name`, and `name`_grad, whose operands have one shape. Both have the
// attributes `constants`.
void DefineActivation(const std::string& name, std::vector<OpDef>& ops,
                      const std::vector<AttributeSpec>& constants = {},
                      Inferred (*infer)(const Signature&) = LikeFirst) {
  const std::string grad = name + "_grad";
  ops.push_back({.name = name,
                 .attributes = constants,
                 .infer = infer,
                 .gradient =
                     [grad](const Backward& b) {
                       return Gradients{
                           Apply(grad, b.dy, {b.inputs[0]}, b.attributes)};
                     },
                 .aliasing = Aliasing::kMayReuse});
  ops.push_back({.name = grad,
                 .arity = 2,
                 .attributes = constants,
                 .infer = [](const Signature& s) -> Inferred {
                   SW_RETURN_IF_ERROR(
                       ExpectType("x", s.inputs[1], s.inputs[0]));
                   return LikeFirst(s);
                 },
                 .aliasing = Aliasing::kMayReuse,
                 .reusable_inputs = 2});
}

Inferred InferSoftCap(const Signature& s) {
  const double cap = s.attributes.Float("cap");
  if (cap > 0 && std::isnormal(static_cast<float>(cap))) return LikeFirst(s);
  return Invalid("the cap must be a finite number above 0, not ", cap);
}

Inferred InferClamp(const Signature& s) {
  const double low = s.attributes.Float("low");
  const double high = s.attributes.Float("high");
  if (low <= high) return LikeFirst(s);
  return Invalid("no number lies between ", low, " and ", high);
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

OpDef Binary(const elementwise::Binary& row) {
  return {.name = row.name,
          .arity = 2,
          .infer = InferBinary,
          .gradient =
              [rule = row.gradient](const Backward& b) {
                if (rule == nullptr) return Gradients{};
                Gradients gradients = rule(b);
                for (size_t i = 0; i < gradients.size(); ++i) {
                  gradients[i] = SumTo(gradients[i], b.inputs[i].shape());
                }
                return gradients;
              },
          .aliasing = Aliasing::kMayReuse,
          .reusable_inputs = 2};
}

void DefineUnaryOps(std::vector<OpDef>& ops) {
  for (const elementwise::Unary& row : elementwise::kUnary)
    ops.push_back(Unary(row.name, row.gradient, row.precision));
  for (const char* name : elementwise::kActivations)
    DefineActivation(name, ops);
  DefineActivation("soft_cap", ops, {Required<double>("cap")}, InferSoftCap);
  // It keeps a NaN, and compares with the bounds in fp32.
  DefineActivation("clamp", ops,
                   {Required<double>("low"), Required<double>("high")},
                   InferClamp);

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

// dropout(x, key), with the key that kRandomKeyInput describes. Element i has
// the place p = key[3] * (elements / samples) + i in the global batch, and the
// draw u = UnitFloat(Philox(seed, stream, step, p / 4).word[p % 4]). The result
// is x * float(1 / (1 - rate)) where u >= float(rate), and 0 elsewhere.
//
// With `whole` other than 0, x is the run from `offset` on of a tensor of that
// many elements, and gets the draws that it would have as part of that tensor.
// `cuts` move that run on to the rank's own part, and each leaves one run.
OpDef DropoutOp() {
  return {
      .name = "dropout",
      .arity = 2,
      .attributes = {Required<double>("rate"),
                     Required<int64_t>("stream"),
                     Required<int64_t>("samples"),
                     {"whole", int64_t{0}},
                     {"offset", int64_t{0}},
                     Cuts()},
      .infer = [](const Signature& s) -> Inferred {
        const TensorType& x = s.inputs[0];
        const int64_t samples = s.attributes.Int("samples");
        SW_RETURN_IF_ERROR(ExpectRows(x));
        SW_RETURN_IF_ERROR(ExpectRandomKey(s));
        const int64_t whole = s.attributes.Int("whole");
        if (samples < 1 || (whole == 0 ? x.dim(0) : whole) % samples != 0) {
          return Invalid("axis 0 of ", ToString(x), " must run over the ",
                         samples, " samples");
        }
        const int64_t offset = s.attributes.Int("offset");
        if (offset < 0 || offset > (whole == 0 ? 0 : whole - x.elements())) {
          return Invalid(ToString(x), " at offset ", offset,
                         " does not lie within ", whole, " elements");
        }
        return Types{x};
      },
      .gradient =
          [](const Backward& b) {
            return Gradients{
                Apply("dropout", b.dy, {b.inputs[1]}, b.attributes)};
          },
      .axes = Axes("...->..."),
      .aliasing = Aliasing::kMayReuse};
}

}  // namespace

void DefineElementwiseOps(std::vector<OpDef>& ops) {
  const size_t first = ops.size();
  DefineUnaryOps(ops);
  for (const elementwise::Binary& row : elementwise::kBinary)
    ops.push_back(Binary(row));
  for (size_t i = first; i < ops.size(); ++i) {
    ops[i].elementwise = true;
    ops[i].axes = Axes("...,...->...");
  }
  // Its result depends on an element's place too.
  ops.push_back(DropoutOp());
}

}  // namespace shardwright

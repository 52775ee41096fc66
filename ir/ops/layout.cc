// Ops that make or move elements without arithmetic. They take any element
// type.

#include <algorithm>
#include <numeric>
#include <vector>

#include "shardwright/ir/functions.h"
#include "shardwright/ir/ops/families.h"

namespace shardwright {
namespace {

// Surrounds `x` with zeros along `axis`, so that it begins at `start` of
// `size`.
Tensor PadWithZeros(Tensor x, int64_t axis, int64_t start, int64_t size) {
  const auto zeros = [&](int64_t count) {
    TensorType type = x.type();
    type.shape[axis] = count;
    return Full(x, type, 0);
  };
  if (!x.valid()) return x;
  const int64_t after = size - start - x.dim(axis);
  std::vector<Operand> parts;
  if (start > 0) parts.emplace_back(zeros(start));
  parts.emplace_back(x);
  if (after > 0) parts.emplace_back(zeros(after));
  return parts.size() == 1 ? x : Concat(parts, axis);
}

// Every element is `value`.
OpDef FillOp() {
  return {.name = "fill",
          .arity = 0,
          .attributes = {{"value", 0.0}},
          .declares_type = true,
          .infer = [](const Signature& s) { return Types{s.outputs[0]}; }};
}

// Each element is its own index along `axis`, as i32.
OpDef IotaOp() {
  return {.name = "iota",
          .arity = 0,
          .attributes = {Required<int64_t>("axis")},
          .declares_type = true,
          .infer = [](const Signature& s) -> Inferred {
            const TensorType type{DType::kI32, s.outputs[0].shape};
            SW_RETURN_IF_ERROR(ExpectAxis(type, s.attributes.Int("axis")));
            return Types{type};
          }};
}

// A run of the operand's elements, from `offset` on, under another shape.
OpDef ViewOp() {
  return {
      .name = "view",
      .kind = OpKind::kFree,
      .attributes = {{"offset", int64_t{0}}},
      .declares_type = true,
      .infer = [](const Signature& s) -> Inferred {
        const TensorType type{s.inputs[0].dtype, s.outputs[0].shape};
        const int64_t offset = s.attributes.Int("offset");
        if (offset < 0 || offset > s.inputs[0].elements() - type.elements()) {
          return Invalid(ToString(type), " at offset ", offset,
                         " does not lie within ", ToString(s.inputs[0]));
        }
        return Types{type};
      },
      .gradient =
          [](const Backward& b) {
            const Tensor x = b.inputs[0];
            const Tensor whole =
                b.dy.elements() == x.elements()
                    ? b.dy
                    : PadWithZeros(Reshape(b.dy, {-1}), 0,
                                   b.attributes.Int("offset"), x.elements());
            return Gradients{Reshape(whole, x.shape())};
          },
      .aliasing = Aliasing::kView};
}

OpDef StopGradientOp() {
  return {.name = "stop_gradient",
          .kind = OpKind::kFree,
          .infer = [](const Signature& s) { return s.inputs; },
          .gradient = NoGradient,
          .aliasing = Aliasing::kView};
}

OpDef BroadcastOp() {
  return {.name = "broadcast",
          .declares_type = true,
          .infer = [](const Signature& s) -> Inferred {
            const TensorType type{s.inputs[0].dtype, s.outputs[0].shape};
            const auto shape = BroadcastShapes(s.inputs[0], type);
            if (!shape.ok() || *shape != type.shape) {
              return Invalid("cannot broadcast ", ToString(s.inputs[0]), " to ",
                             ToString(type.shape));
            }
            return Types{type};
          },
          .gradient =
              [](const Backward& b) {
                return Gradients{SumTo(b.dy, b.inputs[0].shape())};
              },
          .axes = Axes("...->...")};
}

std::string TransposeAxes(const Signature& s) {
  std::string rule =
      std::string(kAxisLetters.substr(0, s.inputs[0].rank())) + "->";
  for (const int64_t axis : s.attributes.Ints("permutation"))
    rule += kAxisLetters[axis];
  return rule;
}

// Axis i of the result is axis permutation[i] of the operand.
OpDef TransposeOp() {
  return {.name = "transpose",
          .attributes = {Required<std::vector<int64_t>>("permutation")},
          .infer = [](const Signature& s) -> Inferred {
            const TensorType& x = s.inputs[0];
            const auto& permutation = s.attributes.Ints("permutation");
            std::vector<int64_t> axes(x.rank());
            std::iota(axes.begin(), axes.end(), 0);
            if (!std::ranges::is_permutation(permutation, axes)) {
              return Invalid(ToString(permutation),
                             " is not an order of the axes of ", ToString(x));
            }
            TensorType type{x.dtype};
            for (const int64_t axis : permutation) {
              type.shape.push_back(x.dim(axis));
            }
            return Types{type};
          },
          .gradient =
              [](const Backward& b) {
                const auto& permutation = b.attributes.Ints("permutation");
                std::vector<int64_t> inverse(permutation.size());
                for (int64_t i = 0; i < std::ssize(permutation); ++i) {
                  inverse[permutation[i]] = i;
                }
                return Gradients{Transpose(b.dy, inverse)};
              },
          .axes = TransposeAxes};
}

OpDef SliceOp() {
  return {
      .name = "slice",
      .attributes = {Required<int64_t>("axis"), Required<int64_t>("start"),
                     Required<int64_t>("size")},
      .infer = [](const Signature& s) -> Inferred {
        TensorType type = s.inputs[0];
        const int64_t axis = s.attributes.Int("axis");
        const int64_t start = s.attributes.Int("start");
        const int64_t size = s.attributes.Int("size");
        SW_RETURN_IF_ERROR(ExpectAxis(type, axis));
        if (start < 0 || size < 1 || start > type.dim(axis) - size) {
          return Invalid("cannot take ", size, " elements from ", start,
                         " on along axis ", axis, " of ", ToString(type));
        }
        type.shape[axis] = size;
        return Types{type};
      },
      .gradient =
          [](const Backward& b) {
            const int64_t axis = b.attributes.Int("axis");
            return Gradients{PadWithZeros(b.dy, axis, b.attributes.Int("start"),
                                          b.inputs[0].dim(axis))};
          },
      .axes = AllButAxis};
}

OpDef ConcatOp() {
  return {.name = "concat",
          .arity = kVariadic,
          .attributes = {Required<int64_t>("axis")},
          .infer = [](const Signature& s) -> Inferred {
            const int64_t axis = s.attributes.Int("axis");
            TensorType type = s.inputs[0];
            int64_t total = 0;
            for (const TensorType& part : s.inputs) {
              SW_RETURN_IF_ERROR(ExpectAxis(part, axis));
              type.shape[axis] = part.dim(axis);
              if (part != type) {
                return Invalid("cannot join ", ToString(s.inputs[0]), " and ",
                               ToString(part), " along axis ", axis);
              }
              total += part.dim(axis);
            }
            type.shape[axis] = total;
            return Types{type};
          },
          .gradient =
              [](const Backward& b) {
                const int64_t axis = b.attributes.Int("axis");
                Gradients parts;
                int64_t start = 0;
                for (const Tensor& input : b.inputs) {
                  parts.push_back(Slice(b.dy, axis, start, input.dim(axis)));
                  start += input.dim(axis);
                }
                return parts;
              },
          .axes = AllButAxis};
}

}  // namespace

absl::StatusOr<Shape> BroadcastShapes(const TensorType& a,
                                      const TensorType& b) {
  Shape shape(std::max(a.rank(), b.rank()));
  for (int back = 1; back <= std::ssize(shape); ++back) {
    const int64_t x = back <= a.rank() ? a.dim(-back) : 1;
    const int64_t y = back <= b.rank() ? b.dim(-back) : 1;
    if (x != y && x != 1 && y != 1) {
      return Invalid("cannot broadcast ", ToString(a), " with ", ToString(b));
    }
    shape.end()[-back] = std::max(x, y);
  }
  return shape;
}

void DefineLayoutOps(std::vector<OpDef>& ops) {
  ops.insert(ops.end(), {FillOp(), IotaOp(), ViewOp(), StopGradientOp(),
                         BroadcastOp(), TransposeOp(), SliceOp(), ConcatOp()});
}

}  // namespace shardwright

#include "shardwright/ir/functions.h"

#include <algorithm>
#include <cmath>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "shardwright/ir/builder.h"

namespace shardwright {
namespace {

// An axis that is out of range is left for the op's shape rule to refuse.
int64_t FromStart(int64_t axis, int64_t rank) {
  return axis < 0 && axis >= -rank ? axis + rank : axis;
}

Tensor Source(const Operand& like, std::string_view op,
              const Attributes& attributes, const TensorType& type) {
  if (like.builder() == nullptr) return {};
  like.builder()->Locate(like.location());
  return like.builder()->AddOne(op, {}, attributes, {type});
}

Tensor Reduce(std::string_view op, const Operand& x, int64_t axis,
              bool keep_axis) {
  axis = FromStart(axis, x.rank());
  const Tensor reduced = Apply(op, x, {}, {{"axis", axis}});
  if (keep_axis || !reduced.valid()) return reduced;
  Shape shape = reduced.shape();
  shape.erase(shape.begin() + axis);
  return Reshape(x.With(reduced), shape);
}

bool IsRate(double rate) { return rate >= 0 && rate < 1; }

// Whether dropout does anything in the graph of `x`.
bool Drops(Tensor x, double rate) {
  return x.builder() != nullptr && rate > 0 && x.builder()->options().training;
}

Tensor RandomKey(Tensor like) {
  return like.builder()->Input(kRandomKeyInput, {DType::kI32, {4}});
}

// Views `x` as [rows, last axis], or as [rows, last two axes].
Tensor MergeLeading(const Operand& x, int kept_axes) {
  Shape shape = x.shape();
  shape.erase(shape.begin() + 1, shape.end() - kept_axes);
  shape.front() = -1;
  return Reshape(x, shape);
}

// Broadcasting [n,1] against [n] would give a loss that is silently wrong.
Tensor WidenPredictions(std::string_view loss, const Operand& predictions,
                        Tensor targets) {
  if (predictions.shape() != targets.shape()) {
    return Fail(predictions, loss,
                absl::StrCat("predictions ", ToString(predictions.type()),
                             " and targets ", ToString(targets.type()),
                             " differ in shape"));
  }
  return Apply("cast", predictions, {}, {}, {{DType::kF32}});
}

}  // namespace

Tensor operator/(double a, Operand b) {
  return b.With(Full(b, {b.dtype()}, a)) / b;
}

// The node is made even when it changes nothing now: under mixed precision `x`
// may get another type. The pass fold_casts removes the idle ones.
Tensor Cast(Operand x, DType dtype) {
  return Apply("cast", x, {}, {}, {{dtype}});
}

Tensor StopGradient(Operand x) { return Apply("stop_gradient", x); }

Tensor Full(Operand like, const TensorType& type, double value) {
  return Source(like, "fill", {{"value", value}}, type);
}

Tensor Iota(Operand like, const Shape& shape, int64_t axis) {
  return Source(like, "iota", {{"axis", FromStart(axis, std::ssize(shape))}},
                {DType::kI32, shape});
}

Tensor Reshape(Operand x, Shape shape) {
  const Shape asked = shape;
  const auto rest = std::ranges::find(shape, -1);
  if (rest != shape.end()) *rest = 1;
  const bool is_shape = CheckShape(shape).ok();
  if (is_shape && rest != shape.end()) *rest = x.elements() / Elements(shape);
  if (!is_shape || Elements(shape) != x.elements()) {
    return Fail(x, "reshape",
                absl::StrCat("cannot reshape ", ToString(x.type()), " to ",
                             ToString(asked)));
  }
  if (shape == x.shape()) return x;
  return Apply("view", x, {}, {}, {{x.dtype(), shape}});
}

Tensor Broadcast(Operand x, const Shape& shape) {
  if (shape == x.shape()) return x;
  return Apply("broadcast", x, {}, {}, {{x.dtype(), shape}});
}

Tensor Transpose(Operand x, const std::vector<int64_t>& permutation) {
  std::vector<int64_t> axes = permutation;
  for (int64_t& axis : axes) axis = FromStart(axis, x.rank());
  return Apply("transpose", x, {}, {{"permutation", axes}});
}

Tensor Slice(Operand x, int64_t axis, int64_t start, int64_t size) {
  return Apply(
      "slice", x, {},
      {{"axis", FromStart(axis, x.rank())}, {"start", start}, {"size", size}});
}

Tensor Concat(const std::vector<Operand>& parts, int64_t axis) {
  if (parts.empty()) return {};
  return Apply("concat", parts.front(), {parts.begin() + 1, parts.end()},
               {{"axis", FromStart(axis, parts.front().rank())}});
}

Tensor Sum(Operand x) { return Sum(x.With(Reshape(x, {-1})), 0); }

Tensor Sum(Operand x, int64_t axis, bool keep_axis) {
  return Reduce("sum", x, axis, keep_axis);
}

Tensor Mean(Operand x) { return Mean(x.With(Reshape(x, {-1})), 0); }

Tensor Mean(Operand x, int64_t axis, bool keep_axis) {
  const Operand sum = x.With(Sum(x, axis, keep_axis));
  return sum / static_cast<double>(x.dim(axis));
}

Tensor Max(Operand x, int64_t axis, bool keep_axis) {
  return Reduce("max", x, axis, keep_axis);
}

Tensor Matmul(Operand a, Tensor b, MatmulOptions options) {
  const auto multiply = [&](Tensor x, Tensor y) {
    return Apply("matmul", a.With(x), {y},
                 {{"transpose_a", options.transpose_a},
                  {"transpose_b", options.transpose_b}},
                 {{a.dtype()}});
  };
  Shape shape = a.shape();
  const Shape other = b.shape();
  const bool shared = a.rank() > 2 && b.rank() == 2 && !options.transpose_a &&
                      shape.back() == other[options.transpose_b ? 1 : 0];
  const bool batched =
      a.rank() > 3 && b.rank() == a.rank() &&
      std::equal(shape.begin(), shape.end() - 2, other.begin());
  // The op takes what is left as it is, or explains why it cannot.
  if (!shared && !batched) return multiply(a, b);

  const Tensor left = MergeLeading(a, shared ? 1 : 2);
  const Tensor product =
      multiply(left, shared ? b : MergeLeading(a.With(b), 2));
  shape.back() = product.dim(-1);
  if (batched) shape.end()[-2] = product.dim(-2);
  return Reshape(a.With(product), shape);
}

Tensor Embedding(Operand table, Tensor ids, std::optional<int64_t> padding_id) {
  return Apply("embedding", table, {ids},
               {{"fixed_row", padding_id.value_or(-1)}});
}

Tensor Softmax(Operand x) { return Apply("softmax", x); }
Tensor LogSoftmax(Operand x) { return Apply("log_softmax", x); }

Tensor RmsNorm(Operand x, Tensor weight, double epsilon) {
  return Apply("norm", x, {weight}, {{"epsilon", epsilon}});
}

Tensor RmsNorm(Operand x, double scale, double epsilon) {
  const TensorType weight{x.dtype(), {x.dim(-1, x.location())}};
  return RmsNorm(x, Full(x, weight, scale), epsilon);
}

Tensor LayerNorm(Operand x, Tensor weight, Tensor bias, double epsilon) {
  return Apply("norm", x, {weight, bias},
               {{"epsilon", epsilon}, {"center", true}, {"bias", true}});
}

Tensor Dropout(Operand x, double rate) {
  if (!IsRate(rate)) {
    return Fail(x, "dropout", absl::StrCat("rate ", rate, " is not in [0, 1)"));
  }
  if (!Drops(x, rate)) return x;
  GraphBuilder* builder = x.builder();
  return Apply("dropout", x, {RandomKey(x)},
               {{"rate", rate},
                {"stream", builder->NextRandomStream()},
                {"samples", builder->options().samples}});
}

Tensor RotaryTable(Operand positions, const std::vector<double>& frequencies) {
  return Apply("rotary_table", positions, {}, {{"frequencies", frequencies}});
}

Tensor Rope(Operand x, Tensor table) { return Apply("rope", x, {table}); }

Tensor Attention(Operand q, Tensor k, Tensor v, AttentionOptions options) {
  const auto size = static_cast<double>(q.dim(-1, q.location()));
  std::vector<Tensor> operands = {k, v};
  Attributes attributes = {
      {"causal", options.causal},
      {"scale", options.scale.value_or(1 / std::sqrt(size))}};
  if (options.window) {
    if (*options.window < 1) {
      return Fail(q, "attention",
                  absl::StrCat("window ", *options.window,
                               " is below 1; leave it unset to see all keys"));
    }
    attributes.Set("window", *options.window);
  }
  if (options.softcap) {
    if (*options.softcap == 0) {
      return Fail(q, "attention", "softcap is 0; leave it unset for no cap");
    }
    attributes.Set("softcap", *options.softcap);
  }
  if (options.sinks.valid() || options.sinks.expired()) {
    operands.push_back(options.sinks);
    attributes.Set("sinks", true);
  }
  if (options.positions.valid() || options.positions.expired()) {
    operands.push_back(options.positions);
    attributes.Set("packed", true);
  }
  if (!IsRate(options.dropout)) {
    return Fail(
        q, "attention",
        absl::StrCat("dropout rate ", options.dropout, " is not in [0, 1)"));
  }
  if (Drops(q, options.dropout)) {
    operands.push_back(RandomKey(q));
    attributes.Set("dropout", options.dropout);
    attributes.Set("stream", q.builder()->NextRandomStream());
    attributes.Set("samples", q.builder()->options().samples);
  }
  return Apply("attention", q, operands, attributes);
}

Tensor CrossEntropy(Operand logits, Tensor targets) {
  return Apply("cross_entropy", logits, {targets});
}

Tensor SquaredError(Operand predictions, Tensor targets) {
  const Operand x =
      predictions.With(WidenPredictions("squared_error", predictions, targets));
  return Square(x.With(x - targets));
}

Tensor BinaryCrossEntropy(Operand logits, Tensor targets) {
  const Operand x =
      logits.With(WidenPredictions("binary_cross_entropy", logits, targets));
  // softplus(x) - x * t, in a form that cannot overflow. Writing max(x, 0) as
  // (x + |x|) / 2 keeps the gradient right at x = 0.
  const Tensor linear = x * (0.5 - x.With(targets));
  const Tensor magnitude = Abs(x);
  return linear + (magnitude * 0.5) + Log(1.0 + Exp(-magnitude));
}

}  // namespace shardwright

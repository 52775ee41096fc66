// The causal convolution and the gated delta rule, which ir/linear_attention.h
// introduces.
//
// With the attribute `packed`, an op's last operand is the positions,
// i32[batch, length].

#include <cstdint>
#include <string>
#include <vector>

#include "shardwright/base/integer.h"
#include "shardwright/ir/builder.h"
#include "shardwright/ir/ops/families.h"

namespace shardwright {
namespace {

AttributeSpec Packed() { return {"packed", false}; }

// Checks the number of operands, and the positions that follow `floats` of
// them. The first has `rank` axes.
absl::Status CheckSequences(const Signature& s, int floats, int rank) {
  const bool packed = s.attributes.Bool("packed");
  SW_RETURN_IF_ERROR(ExpectArity(s, floats + (packed ? 1 : 0)));
  const TensorType& x = s.inputs[0];
  if (!IsFloat(x.dtype) || x.rank() != rank) {
    return Invalid("needs a float tensor of ", rank,
                   " axes that begin with the batch and the length, not ",
                   ToString(x));
  }
  if (!packed) return absl::OkStatus();
  return ExpectType(absl::StrCat("the positions for ", ToString(x)),
                    s.inputs.back(), {DType::kI32, Leading(x, rank - 2)});
}

absl::Status ExpectTaps(int64_t taps) {
  if (taps >= 1 && taps <= kMaxConvTaps) return absl::OkStatus();
  return Invalid("needs 1 to ", kMaxConvTaps, " taps, not ", taps);
}

absl::Status CheckConvWeight(const TensorType& weight, const TensorType& x) {
  const int64_t taps = weight.rank() == 2 ? weight.dim(1) : kMaxConvTaps;
  SW_RETURN_IF_ERROR(ExpectType(absl::StrCat("the weight for ", ToString(x)),
                                weight, {x.dtype, {x.dim(-1), taps}}));
  return ExpectTaps(taps);
}

// The CPU transposes the weight, so that neighbouring channels lie together.
int64_t ConvWorkspace(const TensorType& weight, const Target& target) {
  return target.device == DeviceKind::kCpu ? 4 * weight.elements() : 0;
}

Gradients ConvGradient(const Backward& b) {
  const bool transposed = b.attributes.Bool("transposed");
  std::vector<Tensor> rest(b.inputs.begin() + 1, b.inputs.end());
  Attributes back = b.attributes;
  back.Set("transposed", !transposed);
  const Tensor dx = Apply("causal_conv", b.dy, rest, back);
  rest[0] = transposed ? b.dy : b.inputs[0];
  return {dx, Apply("causal_conv_weight_grad", transposed ? b.inputs[0] : b.dy,
                    rest,
                    {{"packed", b.attributes.Bool("packed")},
                     {"taps", b.inputs[1].dim(1)}})};
}

// causal_conv(x [batch, length, channels], weight [channels, taps],
// [positions]) -> like x. Token i gets weight[taps - 1 - lag] * x[i - lag] for
// each lag up to clamp(positions[i], 0, i). With `transposed` each such term
// goes the other way, from token i to token i - lag.
OpDef CausalConvOp() {
  return {.name = "causal_conv",
          .arity = kVariadic,
          .attributes = {Packed(), {"transposed", false}},
          .infer = [](const Signature& s) -> Inferred {
            SW_RETURN_IF_ERROR(CheckSequences(s, 2, 3));
            SW_RETURN_IF_ERROR(CheckConvWeight(s.inputs[1], s.inputs[0]));
            return LikeFirst(s);
          },
          .gradient = ConvGradient,
          .axes = Axes("bLc,c*,bL->bLc"),
          .workspace =
              [](const Signature& s, const Target& target) {
                return ConvWorkspace(s.inputs[1], target);
              },
          .precision = Precision::kCompute};
}

// causal_conv_weight_grad(dy, x, [positions]) -> f32[channels, taps].
OpDef ConvWeightGradOp() {
  return {.name = "causal_conv_weight_grad",
          .arity = kVariadic,
          .attributes = {Packed(), Required<int64_t>("taps")},
          .infer = [](const Signature& s) -> Inferred {
            const int64_t taps = s.attributes.Int("taps");
            SW_RETURN_IF_ERROR(CheckSequences(s, 2, 3));
            SW_RETURN_IF_ERROR(ExpectType("x", s.inputs[1], s.inputs[0]));
            SW_RETURN_IF_ERROR(ExpectTaps(taps));
            return Types{{DType::kF32, {s.inputs[0].dim(2), taps}}};
          },
          .workspace =
              [](const Signature& s, const Target& /*target*/) {
                const int64_t tokens = Elements(Leading(s.inputs[0]));
                return CeilDiv(tokens, ConvPartTokens(tokens)) *
                       s.outputs[0].bytes();
              }};
}

// Checks q, k, v, log_decay and beta, whatever their leading axes are.
absl::Status CheckDeltaOperands(const Types& operands) {
  const TensorType& q = operands[0];
  const TensorType& v = operands[2];
  if (!IsFloat(q.dtype) || q.rank() < 3 || q != operands[1] ||
      v.dtype != q.dtype || v.rank() != q.rank() ||
      Leading(v, 2) != Leading(q, 2) || v.dim(-2) % q.dim(-2) != 0) {
    return Invalid(
        "needs q, k [batch, length, key_heads, size] and v [batch, length, "
        "heads, value_size] with key_heads dividing heads, not ",
        ToString(q), ", ", ToString(operands[1]), " and ", ToString(v));
  }
  if (q.dim(-1) > kMaxDeltaKeySize) {
    return Invalid("key size ", q.dim(-1), " is above the limit of ",
                   kMaxDeltaKeySize);
  }
  SW_RETURN_IF_ERROR(
      ExpectType("log_decay", operands[3], {DType::kF32, Leading(v)}));
  return ExpectType("beta", operands[4], {v.dtype, Leading(v)});
}

// In chunks of 64, a token has three products with the state, and four with the
// tokens of its chunk, half of which are masked.
int64_t DeltaRuleFlops(const Signature& s) {
  const int64_t size = s.inputs[0].dim(3);
  const int64_t value_size = s.inputs[2].dim(3);
  return 2 * s.inputs[3].elements() *
         ((3 * size * value_size) + (64 * (size + value_size)));
}

// delta_rule(q, k, v, log_decay, beta, [positions]) -> like v. log_decay is
// f32. A token whose position is not above 0 starts from a state of 0.
//
// The state is fp32. A kernel on tensor cores rounds it, and every other factor
// of a product, to the operands' type. Nothing is saved for the gradient, which
// makes the states again.
OpDef DeltaRuleOp() {
  return {.name = "delta_rule",
          .arity = kVariadic,
          .attributes = {Packed()},
          .infer = [](const Signature& s) -> Inferred {
            SW_RETURN_IF_ERROR(CheckSequences(s, 5, 4));
            SW_RETURN_IF_ERROR(CheckDeltaOperands(s.inputs));
            return Types{s.inputs[2]};
          },
          .gradient =
              [](const Backward& b) {
                std::vector<Tensor> inputs = b.inputs;
                inputs.insert(inputs.begin() + 5, b.dy);
                return b.dy.builder()->Add("delta_rule_grad", inputs,
                                           b.attributes);
              },
          .axes = Axes("bLh*,bLh*,bLh*,bLh,bLh,bL->bLh*"),
          .flops = DeltaRuleFlops,
          .family = OpFamily::kDeltaRule,
          .precision = Precision::kCompute,
          .float32_input = 3};
}

// delta_rule_grad(q, k, v, log_decay, beta, dout, [positions]) -> the gradients
// of the first five.
OpDef DeltaRuleGradOp() {
  return {.name = "delta_rule_grad",
          .arity = kVariadic,
          .attributes = {Packed()},
          .infer = [](const Signature& s) -> Inferred {
            SW_RETURN_IF_ERROR(CheckSequences(s, 6, 4));
            SW_RETURN_IF_ERROR(CheckDeltaOperands(s.inputs));
            SW_RETURN_IF_ERROR(ExpectType("dout", s.inputs[5], s.inputs[2]));
            return Types(s.inputs.begin(), s.inputs.begin() + 5);
          },
          .flops = [](const Signature& s) { return 2 * DeltaRuleFlops(s); },
          .family = OpFamily::kDeltaRule};
}

// The next two are the recurrent forms, for generation. Their first operand has
// a state for each row of a cache, and their last two are the row and the
// position of each token. They take the tokens in order, and write each one's
// result over its part of the second operand. A token whose row is outside the
// cache only fills a gap, and is left as it is.
absl::Status CheckRecurrence(const Signature& s, const Shape& tokens,
                             TensorType of_row) {
  const TensorType& state = s.inputs[0];
  of_row.shape.insert(of_row.shape.begin(),
                      state.rank() > 0 ? state.dim(0) : 1);
  SW_RETURN_IF_ERROR(ExpectType("the state", state, of_row));
  const TensorType places{DType::kI32, tokens};
  SW_RETURN_IF_ERROR(ExpectType("the rows", s.inputs.end()[-2], places));
  return ExpectType("the positions", s.inputs.back(), places);
}

// cached_conv(latest [rows, taps, channels], x [..., channels], weight, rows,
// positions) -> latest, y. `latest` has each row's last tokens, the oldest
// first. A token reads no more earlier ones than its position.
OpDef CachedConvOp() {
  return {.name = "cached_conv",
          .arity = 5,
          .infer = [](const Signature& s) -> Inferred {
            const TensorType& x = s.inputs[1];
            const TensorType& weight = s.inputs[2];
            SW_RETURN_IF_ERROR(ExpectRows(x));
            SW_RETURN_IF_ERROR(CheckConvWeight(weight, x));
            SW_RETURN_IF_ERROR(CheckRecurrence(
                s, Leading(x), {x.dtype, {weight.dim(1), weight.dim(0)}}));
            return Types{s.inputs[0], x};
          },
          .workspace =
              [](const Signature& s, const Target& target) {
                return ConvWorkspace(s.inputs[2], target);
              },
          .aliasing = Aliasing::kOverwrites};
}

// cached_delta_rule(states f32[rows, heads, size, value_size], v, q, k,
// log_decay, beta, rows, positions) -> states, out.
OpDef CachedDeltaRuleOp() {
  return {.name = "cached_delta_rule",
          .arity = 8,
          .infer = [](const Signature& s) -> Inferred {
            const TensorType& v = s.inputs[1];
            const TensorType& q = s.inputs[2];
            SW_RETURN_IF_ERROR(CheckDeltaOperands(
                {q, s.inputs[3], v, s.inputs[4], s.inputs[5]}));
            SW_RETURN_IF_ERROR(CheckRecurrence(
                s, Leading(v, 2),
                {DType::kF32, {v.dim(-2), q.dim(-1), v.dim(-1)}}));
            return Types{s.inputs[0], v};
          },
          .flops =
              [](const Signature& s) {
                return 7 * s.inputs[1].elements() * s.inputs[2].dim(-1);
              },
          .aliasing = Aliasing::kOverwrites};
}

}  // namespace

void DefineLinearAttentionOps(std::vector<OpDef>& ops) {
  ops.insert(ops.end(),
             {CausalConvOp(), ConvWeightGradOp(), DeltaRuleOp(),
              DeltaRuleGradOp(), CachedConvOp(), CachedDeltaRuleOp()});
}

}  // namespace shardwright

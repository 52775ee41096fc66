// Attention and rotary positions. Heads stay where the projections put them,
// [batch, length, heads, size], so nothing is transposed.

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "shardwright/ir/builder.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/ops/families.h"

namespace shardwright {
namespace {

// rotary_table(positions i32[...]) -> f32[..., 2n] for n frequencies: the
// cosines, then the sines, of the fp32 products position * frequency.
OpDef RotaryTableOp() {
  return {
      .name = "rotary_table",
      .attributes = {Required<std::vector<double>>("frequencies")},
      .infer = [](const Signature& s) -> Inferred {
        const int64_t size = 2 * std::ssize(s.attributes.Floats("frequencies"));
        if (IsFloat(s.inputs[0].dtype)) {
          return Invalid("positions must be i32, not ", ToString(s.inputs[0]));
        }
        if (size > kMaxHeadSize) {
          return Invalid("head size ", size, " is above the limit of ",
                         kMaxHeadSize);
        }
        return Types{{DType::kF32, Appended(s.inputs[0].shape, size)}};
      },
      .axes = Axes("...->...*")};
}

Inferred InferRope(const Signature& s) {
  const TensorType& x = s.inputs[0];
  const TensorType& table = s.inputs[1];
  if (x.rank() < 2 || x.dim(-1) % 2 != 0) {
    return Invalid("needs [..., heads, size] with an even size, not ",
                   ToString(x));
  }
  const bool is_partial =
      table.rank() > 0 && table.dim(-1) < x.dim(-1) && table.dim(-1) % 2 == 0;
  SW_RETURN_IF_ERROR(
      ExpectType(absl::StrCat("the table for ", ToString(x)), table,
                 {DType::kF32,
                  Appended(Leading(x, 2), (is_partial ? table : x).dim(-1))}));
  return LikeFirst(s);
}

// rope(x [..., heads, size], table f32[..., n]), for an even n up to `size`.
// With a = x[i] and b = x[i + n / 2], it gives a * cos - b * sin and
// b * cos + a * sin in their places, and keeps the elements from n on.
// `inverse` negates the sines. The table is a constant to autograd.
OpDef RopeOp() {
  return {.name = "rope",
          .arity = 2,
          .attributes = {{"inverse", false}},
          .infer = InferRope,
          .gradient =
              [](const Backward& b) {
                return Gradients{
                    Apply("rope", b.dy, {b.inputs[1]},
                          {{"inverse", !b.attributes.Bool("inverse")}})};
              },
          .axes = Axes("...h*,...*->...h*"),
          .aliasing = Aliasing::kMayReuse,
          .float32_input = 1};
}

// rope_pair(q, k, table) -> what rope gives for q, and for k.
OpDef RopePairOp() {
  return {
      .name = "rope_pair",
      .arity = 3,
      .attributes = {{"inverse", false}},
      .infer = [](const Signature& s) -> Inferred {
        const TensorType& q = s.inputs[0];
        const TensorType& k = s.inputs[1];
        for (const TensorType& x : {q, k}) {
          SW_RETURN_IF_ERROR(InferRope({.inputs = {x, s.inputs[2]}}).status());
        }
        SW_RETURN_IF_ERROR(
            ExpectType("k", k, {q.dtype, Appended(Leading(k), q.dim(-1))}));
        return Types{q, k};
      },
      .aliasing = Aliasing::kMayReuse};
}

bool HasDropout(const Signature& s) {
  return s.attributes.Float("dropout") != 0;
}

// Checks the cap, and the sinks if the op has them. They are its operand 3.
absl::Status CheckScores(const Signature& s, const TensorType& q) {
  const double cap = s.attributes.Float("softcap");
  if (cap < 0 || (cap != 0 && !std::isnormal(static_cast<float>(cap))))
    return Invalid("softcap must be a finite number above 0, not ", cap);
  if (!s.attributes.Bool("sinks")) return absl::OkStatus();
  return ExpectType(absl::StrCat("the sinks for ", ToString(q)), s.inputs[3],
                    {DType::kF32, {q.dim(-2)}});
}

int SinkOperands(const Attributes& attributes) {
  return attributes.Bool("sinks") ? 1 : 0;
}

// Checks the window, and the positions that follow the `floats` float operands.
absl::Status CheckMask(const Signature& s, int floats) {
  const TensorType& q = s.inputs[0];
  const bool causal = s.attributes.Bool("causal");
  const int64_t window = s.attributes.Int("window");
  if (window < 0) return Invalid("window ", window, " is negative");
  if (window > 0 && !causal) return Invalid("a window needs causal attention");
  if (!s.attributes.Bool("packed")) return absl::OkStatus();
  if (!causal) return Invalid("positions need causal attention");
  return ExpectType(absl::StrCat("the positions for ", ToString(q)),
                    s.inputs[floats], {DType::kI32, Leading(q, 2)});
}

absl::Status CheckDropout(const Signature& s) {
  if (!HasDropout(s)) return absl::OkStatus();
  const double rate = s.attributes.Float("dropout");
  if (std::isnan(rate) || rate < 0 || rate >= 1) {
    return Invalid("dropout rate ", rate, " is not in [0, 1)");
  }
  const int64_t samples = s.attributes.Int("samples");
  if (samples < 1 || (s.attributes.Ints("cuts").empty() &&
                      s.inputs[0].dim(0) % samples != 0)) {
    return Invalid("for dropout, axis 0 of ", ToString(s.inputs[0]),
                   " must run over the ", samples, " samples");
  }
  return ExpectRandomKey(s);
}

// The signature as if q, k and v were tensors of their own.
Signature Apart(Signature s) {
  const int64_t heads = s.attributes.Int("joined_heads");
  if (heads == 0) return s;
  const int64_t key_heads = (s.inputs[0].dim(2) - heads) / 2;
  s.inputs[0].shape[2] = heads;
  s.inputs[1].shape[2] = s.inputs[2].shape[2] = key_heads;
  return s;
}

absl::Status CheckJoined(const Signature& s) {
  const int64_t heads = s.attributes.Int("joined_heads");
  const TensorType& all = s.inputs[0];
  if (heads == 0 ||
      (all == s.inputs[1] && all == s.inputs[2] && all.rank() == 4 &&
       heads > 0 && heads < all.dim(2) && (all.dim(2) - heads) % 2 == 0)) {
    return absl::OkStatus();
  }
  return Invalid("cannot find ", heads, " query heads and as many value heads ",
                 "as key heads in ", ToString(all));
}

// Gives the types of the output and of lse, for an op whose first `floats`
// operands are always there.
Inferred InferAttention(const Signature& given, int floats) {
  floats += SinkOperands(given.attributes);
  SW_RETURN_IF_ERROR(
      ExpectArity(given, floats + (given.attributes.Bool("packed") ? 1 : 0) +
                             (HasDropout(given) ? 1 : 0)));
  SW_RETURN_IF_ERROR(CheckJoined(given));
  const Signature s = Apart(given);
  const TensorType& q = s.inputs[0];
  const TensorType& k = s.inputs[1];
  if (!IsFloat(q.dtype) || q.rank() != 4 || k.rank() != 4 || k != s.inputs[2] ||
      k.dtype != q.dtype || k.dim(0) != q.dim(0) || k.dim(3) != q.dim(3) ||
      q.dim(2) % k.dim(2) != 0) {
    return Invalid(
        "needs q [batch, length, heads, size] and k, v [batch, keys, kv_heads, "
        "size] with kv_heads dividing heads, not ",
        ToString(q), ", ", ToString(k), " and ", ToString(s.inputs[2]));
  }
  if (s.attributes.Bool("causal") && q.dim(1) != k.dim(1)) {
    return Invalid("causal attention needs as many keys as queries, not ",
                   ToString(q), " and ", ToString(k));
  }
  if (q.dim(3) > kMaxHeadSize) {
    return Invalid("head size ", q.dim(3), " is above the limit of ",
                   kMaxHeadSize);
  }
  SW_RETURN_IF_ERROR(CheckScores(s, q));
  SW_RETURN_IF_ERROR(CheckMask(s, floats));
  SW_RETURN_IF_ERROR(CheckDropout(s));
  return Types{q, {DType::kF32, {q.dim(0), q.dim(2), q.dim(1)}}};
}

// The cost of one product with the (unmasked part of the) score matrix.
// Positions are data, so a packed row counts as one sample.
int64_t ScoreFlops(const Signature& s) {
  const TensorType& q = s.inputs[0];
  const int64_t keys = s.inputs[1].dim(1);
  if (!s.attributes.Bool("causal")) return 2 * q.elements() * keys;
  // A window cuts a smaller triangle off the causal one.
  const int64_t window = s.attributes.Int("window");
  const int64_t cut = window > 0 ? std::max<int64_t>(keys - window, 0) : 0;
  return q.elements() / keys * (keys - cut) * (keys + cut);
}

// In a packed row the positions keep sequences apart, so there the length may
// run over samples too.
std::string AttentionAxes(const Signature& s) {
  const char* sinks = s.attributes.Bool("sinks") ? ",h" : "";
  return s.attributes.Bool("packed")
             ? absl::StrCat("bQh*,bQh*,bQh*", sinks, ",bQ->bQh*,bhQ")
             : absl::StrCat("bQh*,b*h*,b*h*", sinks, "->bQh*,bhQ");
}

std::vector<AttributeSpec> AttentionAttributes() {
  return {{"causal", false},         Required<double>("scale"),
          {"window", int64_t{0}},    {"packed", false},
          {"dropout", 0.0},          {"stream", int64_t{0}},
          {"samples", int64_t{1}},   {"joined_heads", int64_t{0}},
          {"kernel", std::string()}, {"softcap", 0.0},
          {"sinks", false},          Cuts()};
}

// A sink is a key whose value is 0, so the gradient of its logit is
// -probability * (out . dout). The other gradients need nothing but the out and
// the lse that it has changed.
Gradients AttentionGradient(const Backward& b) {
  const Tensor out = b.outputs[0];
  const Tensor lse = b.outputs[1];
  std::vector<Tensor> inputs = b.inputs;
  Attributes attributes = b.attributes;
  Tensor dsinks;
  if (attributes.Bool("sinks")) {
    const Tensor deltas =
        Sum(Cast(out, DType::kF32) * Cast(b.dy, DType::kF32), -1);
    const Tensor shares = Exp(inputs[3] - Transpose(lse, {0, 2, 1}));
    dsinks = -SumTo(shares * deltas, inputs[3].shape());
    inputs.erase(inputs.begin() + 3);
    attributes.Set("sinks", false);
  }
  inputs.insert(inputs.begin() + 3, {out, lse, b.dy});
  Gradients gradients =
      b.dy.builder()->Add("attention_grad", inputs, attributes);
  gradients.resize(3);
  if (dsinks.valid()) gradients.push_back(dsinks);
  return gradients;
}

// attention(q, k, v, [sinks], [positions], [key]) -> softmax(scale * q k^T) v,
// and lse f32[batch, heads, length], the log-sum-exp of each row of scaled
// scores. Query head h reads key head h / (heads / kv_heads). No kernel stores
// the score matrix.
//
// A `softcap` other than 0 turns each scaled score into
// softcap * tanh(score / softcap). `sinks` adds the operand f32[heads], which
// gives each query of a head one more score. That score is not capped, counts
// in the softmax and in lse, and has no value.
//
// With `causal`, query i sees keys 0 to i. A `window` other than 0 hides those
// before i - window + 1. `packed` adds the operand positions i32[batch,
// length], which hides those before i - clamp(positions[i], 0, i).
//
// A `dropout` other than 0 adds the key that kRandomKeyInput describes. Row b
// is row r = key[3] * (batch / samples) + b of the global batch. In its head h,
// the probability of key j for query i has the draw
//   u = UnitFloat(Philox(seed, stream, step, block).word[j % 4]), where
//   block = ((r * heads + h) * ceil(keys / 4) + j / 4) * length + i.
// It is multiplied by float(1 / (1 - dropout)) where u >= float(dropout), and
// by 0 elsewhere. Dropout does not change lse. `cuts` are of the heads,
// numbered through the batch.
//
// With `joined_heads` other than 0, q, k and v are one and the same tensor. It
// has that many query heads, then the key heads, then the value heads.
//
// `kernel` asks for one of the back end's kernels by name. Such a kernel may
// round the probabilities and their gradients to the operands' type. A back end
// that has none of that name for the call uses another.
OpDef AttentionOp() {
  return {.name = "attention",
          .arity = kVariadic,
          .attributes = AttentionAttributes(),
          .infer = [](const Signature& s) { return InferAttention(s, 3); },
          .gradient = AttentionGradient,
          .axes = AttentionAxes,
          .flops = [](const Signature& s) { return 2 * ScoreFlops(Apart(s)); },
          .family = OpFamily::kAttention,
          .precision = Precision::kCompute,
          .float32_input = 3};
}

// attention_grad(q, k, v, out, lse, dout, [positions], [key]) -> dq, dk, dv, or
// with `joined_heads` one tensor that holds them. It takes no sinks.
OpDef AttentionGradOp() {
  return {.name = "attention_grad",
          .arity = kVariadic,
          .attributes = AttentionAttributes(),
          .infer = [](const Signature& s) -> Inferred {
            if (s.attributes.Bool("sinks")) return Invalid("takes no sinks");
            SW_ASSIGN_OR_RETURN(const Types saved, InferAttention(s, 6));
            SW_RETURN_IF_ERROR(ExpectType("out", s.inputs[3], saved[0]));
            SW_RETURN_IF_ERROR(ExpectType("lse", s.inputs[4], saved[1]));
            SW_RETURN_IF_ERROR(ExpectType("dout", s.inputs[5], saved[0]));
            const bool joined = s.attributes.Int("joined_heads") != 0;
            return Types(s.inputs.begin(), s.inputs.begin() + (joined ? 1 : 3));
          },
          .flops = [](const Signature& s) { return 5 * ScoreFlops(Apart(s)); },
          .family = OpFamily::kAttention};
}

// The ops of a KV cache begin with its keys and values, and end with the row
// and the position of each of `tokens` [..., heads, size].
absl::Status CheckCache(const Signature& s, const TensorType& tokens) {
  const TensorType& keys = s.inputs[0];
  if (!IsFloat(keys.dtype) || keys.rank() != 4 || keys != s.inputs[1] ||
      tokens.dtype != keys.dtype || tokens.rank() < 3 ||
      tokens.dim(-1) != keys.dim(3) || tokens.dim(-2) % keys.dim(1) != 0 ||
      keys.dim(3) > kMaxHeadSize) {
    return Invalid(
        "needs a cache [rows, kv_heads, positions, size] and tokens [..., "
        "heads, size] with a size up to ",
        kMaxHeadSize, ", not ", ToString(keys), ", ", ToString(s.inputs[1]),
        " and ", ToString(tokens));
  }
  const TensorType places{DType::kI32, Leading(tokens, 2)};
  SW_RETURN_IF_ERROR(ExpectType("the rows", s.inputs.end()[-2], places));
  return ExpectType("the positions", s.inputs.back(), places);
}

// cache_write(keys, values, k, v, rows, positions) -> keys, values, in place.
// It stores the k and v [..., kv_heads, size] of each token at the token's row
// and position. A token whose place is outside the cache only fills a gap, and
// is not stored. No two tokens may have the same place in it.
OpDef CacheWriteOp() {
  return {.name = "cache_write",
          .arity = 6,
          .infer = [](const Signature& s) -> Inferred {
            const TensorType& k = s.inputs[2];
            SW_RETURN_IF_ERROR(CheckCache(s, k));
            const Shape heads = Appended(Leading(k, 2), s.inputs[0].dim(1));
            const TensorType type{k.dtype, Appended(heads, k.dim(-1))};
            SW_RETURN_IF_ERROR(ExpectType("k", k, type));
            SW_RETURN_IF_ERROR(ExpectType("v", s.inputs[3], type));
            return Types(2, s.inputs[0]);
          },
          .flops = [](const Signature& s) { return s.inputs[2].elements(); },
          .bytes = [](const Signature& s) { return 4 * s.inputs[2].bytes(); },
          .aliasing = Aliasing::kOverwrites};
}

// cached_attention(keys, values, q, [sinks], rows, positions) -> like q. A
// token at position p attends to positions 0 to p of its row, and its kernel
// reads no others. The attributes and the heads are as in `attention`. A token
// whose place is outside the cache gets zeros.
OpDef CachedAttentionOp() {
  return {.name = "cached_attention",
          .arity = kVariadic,
          .attributes = {Required<double>("scale"),
                         {"window", int64_t{0}},
                         {"softcap", 0.0},
                         {"sinks", false}},
          .infer = [](const Signature& s) -> Inferred {
            SW_RETURN_IF_ERROR(ExpectArity(s, 5 + SinkOperands(s.attributes)));
            SW_RETURN_IF_ERROR(CheckCache(s, s.inputs[2]));
            SW_RETURN_IF_ERROR(CheckScores(s, s.inputs[2]));
            const int64_t window = s.attributes.Int("window");
            if (window < 0) return Invalid("window ", window, " is negative");
            return Types{s.inputs[2]};
          },
          .flops =
              [](const Signature& s) {
                return 4 * s.inputs[2].elements() * s.inputs[0].dim(2);
              }};
}

}  // namespace

void DefineAttentionOps(std::vector<OpDef>& ops) {
  ops.insert(ops.end(),
             {RotaryTableOp(), RopeOp(), RopePairOp(), AttentionOp(),
              AttentionGradOp(), CacheWriteOp(), CachedAttentionOp()});
}

}  // namespace shardwright

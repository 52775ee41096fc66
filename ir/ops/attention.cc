// Attention and rotary positions. Heads stay where the projections put them,
// [batch, length, heads, size], so nothing is transposed.

#include <algorithm>
#include <vector>

#include "shardwright/base/integer.h"
#include "shardwright/ir/builder.h"
#include "shardwright/ir/ops/families.h"

namespace shardwright {
namespace {

constexpr int64_t kMaxHeadSize = 256;
// Small tiles, the exponentials and the half-masked diagonal take the rest.
constexpr double kEfficiency = 0.5;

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
      }};
}

// rope(x [..., heads, size], table f32[..., size]). With a = x[i] and
// b = x[i + size / 2], it gives a * cos - b * sin and b * cos + a * sin in
// their places. `inverse` negates the sines. The table is a constant to
// autograd.
OpDef RopeOp() {
  return {.name = "rope",
          .arity = 2,
          .attributes = {{"inverse", false}},
          .infer = [](const Signature& s) -> Inferred {
            const TensorType& x = s.inputs[0];
            if (x.rank() < 2 || x.dim(-1) % 2 != 0) {
              return Invalid("needs [..., heads, size] with an even size, not ",
                             ToString(x));
            }
            SW_RETURN_IF_ERROR(ExpectType(
                absl::StrCat("the table for ", ToString(x)), s.inputs[1],
                {DType::kF32, Appended(Leading(x, 2), x.dim(-1))}));
            return LikeFirst(s);
          },
          .gradient =
              [](const Backward& b) {
                return Gradients{
                    Apply("rope", b.dy, {b.inputs[1]},
                          {{"inverse", !b.attributes.Bool("inverse")}})};
              },
          .aliasing = Aliasing::kMayReuse,
          .float32_input = 1};
}

// Gives the types of the output and of lse.
Inferred InferAttention(const Signature& s) {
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
  return Types{q, {DType::kF32, {q.dim(0), q.dim(2), q.dim(1)}}};
}

// The cost of one product with the (unmasked part of the) score matrix.
int64_t ScoreFlops(const Signature& s) {
  return (s.attributes.Bool("causal") ? 1 : 2) * s.inputs[0].elements() *
         s.inputs[1].dim(1);
}

// Each CPU thread holds a few fp32 tiles of up to 64 positions, padded to
// multiples of 16, and `whole_heads` tensors as long as the keys.
int64_t CpuWorkspace(const Signature& s, const Target& target,
                     int64_t whole_heads) {
  const int64_t keys = RoundUp(s.inputs[1].dim(1), 16);
  const int64_t size = RoundUp(s.inputs[1].dim(3), 16);
  const int64_t side =
      std::min<int64_t>(64, std::max(keys, RoundUp(s.inputs[0].dim(1), 16)));
  const int64_t floats =
      (((8 * side) + (whole_heads * keys)) * size) + (2 * side * side);
  return target.threads * floats * 4;
}

std::vector<AttributeSpec> AttentionAttributes() {
  return {{"causal", false}, Required<double>("scale")};
}

// attention(q, k, v) -> softmax(scale * q k^T) v, and lse f32[batch, heads,
// length], the log-sum-exp of each row of scaled scores. Query head h reads key
// head h / (heads / kv_heads). With `causal`, query i sees keys 0 to i. No
// kernel stores the score matrix.
OpDef AttentionOp() {
  return {.name = "attention",
          .arity = 3,
          .attributes = AttentionAttributes(),
          .infer = InferAttention,
          .gradient =
              [](const Backward& b) {
                return b.dy.builder()->Add(
                    "attention_grad",
                    {b.inputs[0], b.inputs[1], b.inputs[2], b.outputs[0],
                     b.outputs[1], b.dy},
                    b.attributes);
              },
          .flops = [](const Signature& s) { return 2 * ScoreFlops(s); },
          .efficiency = kEfficiency,
          .workspace =
              [](const Signature& s, const Target& target) {
                return target.device == DeviceKind::kCpu
                           ? CpuWorkspace(s, target, 0)
                           : 0;
              },
          .precision = Precision::kCompute};
}

// attention_grad(q, k, v, out, lse, dout) -> dq, dk, dv
OpDef AttentionGradOp() {
  return {.name = "attention_grad",
          .arity = 6,
          .attributes = AttentionAttributes(),
          .infer = [](const Signature& s) -> Inferred {
            SW_ASSIGN_OR_RETURN(const Types saved, InferAttention(s));
            SW_RETURN_IF_ERROR(ExpectType("out", s.inputs[3], saved[0]));
            SW_RETURN_IF_ERROR(ExpectType("lse", s.inputs[4], saved[1]));
            SW_RETURN_IF_ERROR(ExpectType("dout", s.inputs[5], saved[0]));
            return Types(s.inputs.begin(), s.inputs.begin() + 3);
          },
          .flops = [](const Signature& s) { return 5 * ScoreFlops(s); },
          .efficiency = kEfficiency,
          .workspace =
              [](const Signature& s, const Target& target) {
                // CUDA keeps sum(out * dout) for each row.
                return target.device == DeviceKind::kCpu
                           ? CpuWorkspace(s, target, 2)
                           : s.inputs[4].bytes();
              }};
}

}  // namespace

void DefineAttentionOps(std::vector<OpDef>& ops) {
  ops.insert(ops.end(),
             {RotaryTableOp(), RopeOp(), AttentionOp(), AttentionGradOp()});
}

}  // namespace shardwright

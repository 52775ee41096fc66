// Ops that work in place on accumulators and state. Their tensors are f32
// unless they say otherwise, and operands that go element by element need only
// agree in count.

#include <string>
#include <utility>
#include <vector>

#include "shardwright/ir/ops/families.h"
#include "shardwright/ir/rounding.h"

namespace shardwright {
namespace {

// Checks that `tensors` operands of one size are followed by scalars.
absl::Status CheckOperands(const Signature& s, int tensors) {
  for (int i = 0; i < std::ssize(s.inputs); ++i) {
    const int64_t count = i < tensors ? s.inputs[0].elements() : 1;
    if (s.inputs[i].dtype != DType::kF32 || s.inputs[i].elements() != count) {
      return Invalid("operand ", i, " must hold ", count, " f32, not ",
                     ToString(s.inputs[i]));
    }
  }
  return absl::OkStatus();
}

// Adds the attributes of ir/rounding.h.
std::vector<AttributeSpec> WithRounding(std::vector<AttributeSpec> attributes) {
  attributes.insert(attributes.end(),
                    {{rounding::kStreams, std::vector<int64_t>()},
                     {rounding::kShard, int64_t{0}},
                     {rounding::kFirst, int64_t{0}}});
  return attributes;
}

// Checks an op that rounds what it writes over its first `written` operands,
// and leaves the signature that it would have in f32, with no key.
absl::Status CheckRounding(Signature& s, int written) {
  const Attributes& a = s.attributes;
  if (std::ssize(a.Ints(rounding::kStreams)) != written ||
      a.Int(rounding::kShard) < 0 || a.Int(rounding::kFirst) < 0) {
    return Invalid("needs ", written,
                   " streams, and a shard and a first element of at least 0");
  }
  SW_RETURN_IF_ERROR(ExpectType("the key", s.inputs.back(),
                                {DType::kI32, {rounding::kKeyWords}}));
  s.inputs.pop_back();
  if (written > 2 && s.inputs[1].dtype != s.inputs[2].dtype)
    return Invalid("the slots must have one type");
  for (int i = 0; i < written; ++i) {
    if (s.inputs[i].dtype == DType::kBF16) s.inputs[i].dtype = DType::kF32;
  }
  return absl::OkStatus();
}

// An op that overwrites its first `written` operands, reads a gradient of their
// size, and then reads `scalars` scalars. With `narrow_copy` it overwrites one
// more operand, a 16-bit one, with the new value of the first, which is f32.
//
// With `streams` it reads a key last, and the weight, the slots or both may be
// bf16. It computes in f32, and rounds as ir/rounding.h says when it stores.
OpDef UpdateRule(std::string name, int written, int scalars,
                 std::vector<AttributeSpec> attributes) {
  attributes.push_back({"narrow_copy", false});
  return {.name = std::move(name),
          .arity = kVariadic,
          .attributes = WithRounding(std::move(attributes)),
          .infer = [written, scalars](Signature s) -> Inferred {
            const bool copies = s.attributes.Bool("narrow_copy");
            const bool rounds = rounding::Rounds(s.attributes);
            const int results = written + (copies ? 1 : 0);
            SW_RETURN_IF_ERROR(
                ExpectArity(s, results + 1 + scalars + (rounds ? 1 : 0)));
            Types types(s.inputs.begin(), s.inputs.begin() + results);
            if (copies && !IsNarrow(std::exchange(s.inputs[written].dtype,
                                                  DType::kF32))) {
              return Invalid("the copy must have 16 bits, and is ",
                             ToString(types.back()));
            }
            if (copies && IsNarrow(types[0].dtype))
              return Invalid("a weight of 16 bits has no copy");
            if (rounds) SW_RETURN_IF_ERROR(CheckRounding(s, written));
            SW_RETURN_IF_ERROR(CheckOperands(s, results + 1));
            return types;
          },
          .aliasing = Aliasing::kOverwrites};
}

}  // namespace

void DefineUpdateOps(std::vector<OpDef>& ops) {
  // accumulate(total, x): total += x, which may be of any float type.
  ops.push_back({.name = "accumulate",
                 .arity = 2,
                 .infer = [](Signature s) -> Inferred {
                   DType& dtype = s.inputs[1].dtype;
                   if (IsNarrow(dtype)) dtype = DType::kF32;
                   SW_RETURN_IF_ERROR(CheckOperands(s, 2));
                   return Types{s.inputs[0]};
                 },
                 .aliasing = Aliasing::kOverwrites});

  // sum_squares(total, x): the scalar total += sum(x^2). The order of the sum
  // depends on the size of x alone. It is rounded to f32 before it is added, so
  // it can be taken early, from a total of 0, and accumulated to the same bits.
  ops.push_back({.name = "sum_squares",
                 .arity = 2,
                 .infer = [](const Signature& s) -> Inferred {
                   SW_RETURN_IF_ERROR(
                       ExpectType("the total", s.inputs[0], {DType::kF32}));
                   SW_RETURN_IF_ERROR(ExpectType(
                       "x", s.inputs[1], {DType::kF32, s.inputs[1].shape}));
                   return Types{s.inputs[0]};
                 },
                 .workspace =
                     [](const Signature& /*s*/, const Target& /*target*/) {
                       return 1024 * 4;  // An f32 for each CUDA block.
                     },
                 .aliasing = Aliasing::kOverwrites});

  // cast_into(copy, x): writes x over a copy of any float type.
  ops.push_back({.name = "cast_into",
                 .arity = 2,
                 .infer = [](const Signature& s) -> Inferred {
                   const TensorType& x = s.inputs[1];
                   SW_RETURN_IF_ERROR(ExpectFloat(x));
                   SW_RETURN_IF_ERROR(
                       ExpectType("x", x, {x.dtype, s.inputs[0].shape}));
                   return LikeFirst(s);
                 },
                 .aliasing = Aliasing::kOverwrites});

  // round_into(state, x, key): writes x over bf16 state, rounded as
  // ir/rounding.h says.
  ops.push_back({.name = "round_into",
                 .arity = 3,
                 .attributes = WithRounding({}),
                 .infer = [](Signature s) -> Inferred {
                   const TensorType state{DType::kBF16, s.inputs[0].shape};
                   SW_RETURN_IF_ERROR(
                       ExpectType("the state", s.inputs[0], state));
                   SW_RETURN_IF_ERROR(CheckRounding(s, 1));
                   SW_RETURN_IF_ERROR(CheckOperands(s, 2));
                   return Types{state};
                 },
                 .bytes =
                     [](const Signature& s) {
                       return s.inputs[1].bytes() + s.outputs[0].bytes();
                     },
                 .aliasing = Aliasing::kOverwrites});

  // assign_if(state, x, apply): writes x over the state, unless `apply` is 0.
  ops.push_back({.name = "assign_if",
                 .arity = 3,
                 .infer = [](const Signature& s) -> Inferred {
                   SW_RETURN_IF_ERROR(CheckOperands(s, 2));
                   return Types{s.inputs[0]};
                 },
                 .aliasing = Aliasing::kOverwrites});

  // The optimizers follow PyTorch's formulas on the gradient g * scale. When
  // `apply` is 0 they write nothing. adamw and lion shrink w by
  // rate * weight_decay, and the others add weight_decay * w to the gradient.
  const AttributeSpec decay{"weight_decay", 0.0};
  const AttributeSpec beta1 = Required<double>("beta1");
  const AttributeSpec beta2 = Required<double>("beta2");
  const AttributeSpec epsilon = Required<double>("epsilon");

  // sgd(w, g, rate, scale, apply) -> w.
  ops.push_back(UpdateRule("sgd", 1, 3, {decay}));

  // sgd_momentum(w, velocity, g, rate, scale, apply) -> w, velocity.
  ops.push_back(
      UpdateRule("sgd_momentum", 2, 3, {Required<double>("momentum"), decay}));

  // adagrad(w, squares, g, rate, scale, apply) -> w, squares.
  ops.push_back(UpdateRule("adagrad", 2, 3, {epsilon, decay}));

  // lion(w, m, g, rate, scale, apply) -> w, m. w moves against the sign of
  // beta1 * m + (1 - beta1) * g, and m then averages g with beta2.
  ops.push_back(UpdateRule("lion", 2, 3, {beta1, beta2, decay}));

  // adam(w, m, v, g, rate, scale, apply, count) -> w, m, v. `count` numbers
  // this update, from 1.
  for (const char* name : {"adam", "adamw"}) {
    ops.push_back(UpdateRule(name, 3, 4, {beta1, beta2, epsilon, decay}));
  }
}

}  // namespace shardwright

// Ops that send tokens to experts, and bring the results back. A token makes
// `k` choices, and each choice gets one row of a matrix that is sorted by
// expert. `slots`, i32[..., k], names those rows, each of them once. A choice
// whose slot is kNoSlot is another rank's, and is left out of every result.
//
// The indices come from other ops, so the engine has none to check. Whatever
// they hold, they never lead a kernel outside its operands.

#include <cstdint>
#include <limits>
#include <vector>

#include "shardwright/base/integer.h"
#include "shardwright/ir/builder.h"
#include "shardwright/ir/ops/families.h"

namespace shardwright {
namespace {

// top_k(x [..., n]) -> values [..., k], ids i32[..., k]: the largest elements
// of each row, the largest first. NaN is above every number, and a tie goes to
// the lower id, so a row's ids are always distinct and below n.
OpDef TopKOp() {
  return {.name = "top_k",
          .attributes = {Required<int64_t>("k")},
          .infer = [](const Signature& s) -> Inferred {
            const TensorType& x = s.inputs[0];
            const int64_t k = s.attributes.Int("k");
            SW_RETURN_IF_ERROR(ExpectRows(x));
            if (k < 1 || k > x.dim(-1) ||
                x.dim(-1) > std::numeric_limits<int32_t>::max()) {
              return Invalid("cannot choose ", k, " from each row of ",
                             ToString(x));
            }
            const Shape shape = Appended(Leading(x), k);
            return Types{{x.dtype, shape}, {DType::kI32, shape}};
          },
          .gradient =
              [](const Backward& b) {
                return Gradients{Apply("spread", b.dy, {b.outputs[1]},
                                       {{"size", b.inputs[0].dim(-1)}})};
              },
          .axes = Axes("...*->...*,...*"),
          .flops =
              [](const Signature& s) {
                return s.attributes.Int("k") * s.inputs[0].elements();
              }};
}

// spread(values [..., k], ids i32[..., k]) -> [..., size]. Element i of a row
// is the sum of that row's values whose id is i.
OpDef SpreadOp() {
  return {.name = "spread",
          .arity = 2,
          .attributes = {Required<int64_t>("size")},
          .infer = [](const Signature& s) -> Inferred {
            const TensorType& values = s.inputs[0];
            SW_RETURN_IF_ERROR(ExpectRows(values));
            SW_RETURN_IF_ERROR(
                ExpectType("ids", s.inputs[1], {DType::kI32, values.shape}));
            return Types{{values.dtype,
                          Appended(Leading(values), s.attributes.Int("size"))}};
          },
          .axes = Axes("...*,...*->...*")};
}

// Where there are several tiles of ids, each has a count for each group.
int64_t SortByGroupWorkspace(const Signature& s, const Target& /*target*/) {
  constexpr int64_t kTile = 8192;
  const int64_t tiles = CeilDiv(s.inputs[0].elements(), kTile);
  if (tiles == 1) return 0;
  return tiles * s.attributes.Int("groups") * SizeOf(DType::kI32);
}

// sort_by_group(ids i32[...]) -> slots i32[...], offsets i32[groups + 1]. An
// element's slot is its place after a stable sort by id, and group g has the
// places from offsets[g] up to offsets[g + 1]. An id that is out of range
// counts as the nearest group's.
OpDef SortByGroupOp() {
  return {.name = "sort_by_group",
          .attributes = {Required<int64_t>("groups")},
          .infer = [](const Signature& s) -> Inferred {
            const TensorType& ids = s.inputs[0];
            const int64_t groups = s.attributes.Int("groups");
            if (IsFloat(ids.dtype) ||
                ids.elements() > std::numeric_limits<int32_t>::max()) {
              return Invalid("needs fewer than 2^31 ids of type i32, not ",
                             ToString(ids));
            }
            SW_RETURN_IF_ERROR(ExpectGroups(groups));
            return Types{ids, {DType::kI32, {groups + 1}}};
          },
          .workspace = SortByGroupWorkspace};
}

// Checks `slots` against tokens [..., width], and gives the type of the rows.
absl::StatusOr<TensorType> RowsFor(const TensorType& tokens,
                                   const TensorType& slots) {
  SW_RETURN_IF_ERROR(ExpectRows(tokens));
  if (IsFloat(slots.dtype) || slots.rank() != tokens.rank() ||
      Leading(slots) != Leading(tokens)) {
    return Invalid("needs i32 slots for each row of ", ToString(tokens),
                   ", not ", ToString(slots));
  }
  return TensorType{tokens.dtype, {slots.elements(), tokens.dim(-1)}};
}

absl::Status ExpectWeights(const Signature& s) {
  return ExpectType("the weights", s.inputs[2],
                    {DType::kF32, s.inputs[1].shape});
}

// dispatch(tokens [..., width], slots, weights f32[..., k]) -> [rows, width].
// Row slots[t, j] is weights[t, j] * tokens[t]. A slot that is out of range
// writes nothing.
OpDef DispatchOp() {
  return {
      .name = "dispatch",
      .arity = 3,
      .attributes = {Parts()},
      .infer = [](const Signature& s) -> Inferred {
        SW_ASSIGN_OR_RETURN(const TensorType rows,
                            RowsFor(s.inputs[0], s.inputs[1]));
        SW_RETURN_IF_ERROR(ExpectWeights(s));
        return Types{rows};
      },
      .gradient =
          [](const Backward& b) {
            const Tensor slots = b.inputs[1];
            return Gradients{
                Apply("combine", b.dy, {slots, b.inputs[2]}, b.attributes),
                Tensor(),
                Apply("slot_dot", b.inputs[0], {slots, b.dy}, b.attributes)};
          },
      .bytes =
          [](const Signature& s) {
            return BytesWithOwnRows(s, s.outputs[0].bytes());
          },
      // The rows are for a matmul, and there are more rows than tokens.
      .precision = Precision::kCompute,
      .float32_input = 2};
}

// combine(rows [rows, width], slots, weights f32[..., k]) -> [..., width].
// Token t is the sum over j, in order, of weights[t, j] * rows[slots[t, j]]. A
// slot that is out of range makes it NaN.
OpDef CombineOp() {
  return {
      .name = "combine",
      .arity = 3,
      .attributes = {Parts()},
      .infer = [](const Signature& s) -> Inferred {
        const TensorType& rows = s.inputs[0];
        const TensorType& slots = s.inputs[1];
        if (!IsFloat(rows.dtype) || rows.rank() != 2 || IsFloat(slots.dtype) ||
            slots.rank() == 0 || slots.elements() != rows.dim(0)) {
          return Invalid("needs a float matrix and an i32 slot for each row, ",
                         "not ", ToString(rows), " and ", ToString(slots));
        }
        SW_RETURN_IF_ERROR(ExpectWeights(s));
        return Types{{rows.dtype, Appended(Leading(slots), rows.dim(1))}};
      },
      .gradient =
          [](const Backward& b) {
            const Tensor slots = b.inputs[1];
            // This goes first, so that the rows die before their gradient is
            // made.
            const Tensor dweights =
                Apply("slot_dot", b.dy, {slots, b.inputs[0]}, b.attributes);
            return Gradients{
                Apply("dispatch", b.dy, {slots, b.inputs[2]}, b.attributes),
                Tensor(), dweights};
          },
      .axes = Axes("*w,...*,...*->...w"),
      .flops =
          [](const Signature& s) {
            return OwnShare(2 * s.inputs[0].elements(), s);
          },
      .bytes =
          [](const Signature& s) {
            return BytesWithOwnRows(s, s.inputs[0].bytes());
          },
      .float32_input = 2};
}

// slot_dot(tokens [..., width], slots, rows [rows, width]) -> f32[..., k]: the
// dot product of tokens[t] and rows[slots[t, j]], or NaN for a slot that is out
// of range.
OpDef SlotDotOp() {
  return {.name = "slot_dot",
          .arity = 3,
          .attributes = {Parts()},
          .infer = [](const Signature& s) -> Inferred {
            SW_ASSIGN_OR_RETURN(const TensorType rows,
                                RowsFor(s.inputs[0], s.inputs[1]));
            SW_RETURN_IF_ERROR(ExpectType("the rows", s.inputs[2], rows));
            return Types{{DType::kF32, s.inputs[1].shape}};
          },
          .flops =
              [](const Signature& s) {
                return OwnShare(2 * s.inputs[2].elements(), s);
              },
          .bytes =
              [](const Signature& s) {
                return BytesWithOwnRows(s, s.inputs[2].bytes());
              }};
}

// The next two are for fusions, and only CUDA has kernels for them.

// combine_grad(rows, slots, weights, dy [..., width]) gives both gradients of a
// combine: dispatch(dy, slots, weights) and slot_dot(dy, slots, rows).
OpDef CombineGradOp() {
  return {.name = "combine_grad",
          .arity = 4,
          .attributes = {Parts()},
          .infer = [](const Signature& s) -> Inferred {
            SW_ASSIGN_OR_RETURN(const TensorType rows,
                                RowsFor(s.inputs[3], s.inputs[1]));
            SW_RETURN_IF_ERROR(ExpectType("the rows", s.inputs[0], rows));
            SW_RETURN_IF_ERROR(ExpectWeights(s));
            return Types{rows, s.inputs[2]};
          },
          .flops =
              [](const Signature& s) {
                return OwnShare(3 * s.inputs[0].elements(), s);
              },
          .bytes =
              [](const Signature& s) {
                return BytesWithOwnRows(s, 2 * s.inputs[0].bytes());
              },
          .aliasing = Aliasing::kMayReuse};
}

// slot_tokens(slots) -> i32[rows]: the token of each row, so element slots[t,
// j] is t. A slot that is out of range writes nothing.
OpDef SlotTokensOp() {
  return {.name = "slot_tokens", .infer = [](const Signature& s) -> Inferred {
            const TensorType& slots = s.inputs[0];
            if (slots.dtype != DType::kI32 || slots.rank() == 0) {
              return Invalid("needs i32 slots, not ", ToString(slots));
            }
            return Types{{DType::kI32, {slots.elements()}}};
          }};
}

// sequence_mean(x [batch, length, width], positions i32[batch, length]) gives
// each token the mean of x over its sequence. A sequence starts at index 0, and
// wherever `positions` is 0. The map is symmetric, so it is its own gradient.
OpDef SequenceMeanOp() {
  return {.name = "sequence_mean",
          .arity = 2,
          .infer = [](const Signature& s) -> Inferred {
            const TensorType& x = s.inputs[0];
            if (x.rank() != 3) {
              return Invalid("needs [batch, length, width], not ", ToString(x));
            }
            SW_RETURN_IF_ERROR(ExpectType("the positions", s.inputs[1],
                                          {DType::kI32, Leading(x)}));
            return LikeFirst(s);
          },
          .gradient =
              [](const Backward& b) {
                return Gradients{Apply("sequence_mean", b.dy, {b.inputs[1]})};
              },
          .axes = Axes("bLw,bL->bLw"),
          .precision = Precision::kFloat32};
}

}  // namespace

void DefineRoutingOps(std::vector<OpDef>& ops) {
  ops.insert(ops.end(),
             {TopKOp(), SpreadOp(), SortByGroupOp(), DispatchOp(), CombineOp(),
              SlotDotOp(), CombineGradOp(), SlotTokensOp(), SequenceMeanOp()});
}

}  // namespace shardwright

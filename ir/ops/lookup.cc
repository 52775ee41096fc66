// Ops with an operand of indices. The engine checks indices that it is given.
// One that is out of range all the same never leads a kernel outside its
// operands: it makes the forward result NaN, and adds nothing to a table.

#include <string>
#include <vector>

#include "shardwright/base/integer.h"
#include "shardwright/ir/builder.h"
#include "shardwright/ir/collectives.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/nf4.h"
#include "shardwright/ir/ops/families.h"

namespace shardwright {
namespace {

// If it names a group, the table or the logits have only this rank's equal
// share of the vocabulary, and ids and targets count through all of it. An
// embedding or a loss is then 0 on every rank but the id's.
AttributeSpec Vocabulary() { return {kVocabularyAttribute, std::string()}; }

Gradients EmbeddingGradient(const Backward& b) {
  const Tensor ids = b.inputs[1];
  Tensor dy = b.dy;
  if (const int64_t fixed = b.attributes.Int("fixed_row"); fixed >= 0) {
    const Tensor distance =
        Abs(Cast(ids, DType::kF32) - static_cast<double>(fixed));
    const Tensor learns = Greater(distance, Full(ids, {DType::kF32}, 0));
    dy = dy * Reshape(Cast(learns, dy.dtype()), Appended(ids.shape(), 1));
  }
  return {Apply(
      "embedding_grad", dy, {ids},
      {{"rows", b.inputs[0].dim(0)},
       {kVocabularyAttribute, b.attributes.String(kVocabularyAttribute)}})};
}

// embedding(table [rows, width], ids i32[...]) -> [..., width]. No gradient
// flows to `fixed_row`. With `masked`, an id that is out of range gives zeros.
OpDef EmbeddingOp() {
  return {
      .name = "embedding",
      .arity = 2,
      .attributes = {{"fixed_row", int64_t{-1}},
                     {"masked", false},
                     Vocabulary()},
      .infer = [](const Signature& s) -> Inferred {
        const TensorType& table = s.inputs[0];
        const TensorType& ids = s.inputs[1];
        if (!IsFloat(table.dtype) || table.rank() != 2 || IsFloat(ids.dtype)) {
          return Invalid("needs a float matrix and i32 ids, not ",
                         ToString(table), " and ", ToString(ids));
        }
        return Types{{table.dtype, Appended(ids.shape, table.dim(1))}};
      },
      .gradient = EmbeddingGradient,
      .axes = Axes("*w,...->...w"),
      .flops = [](const Signature& s) { return s.outputs[0].elements(); },
      .bytes = [](const Signature& s) { return 2 * s.outputs[0].bytes(); },
      .precision = Precision::kCompute,
      .index_operand =
          [](const Signature& s) {
            return IndexOperand{.input = 1, .limit = s.inputs[0].dim(0)};
          }};
}

// A GPU sorts the tokens by id, in two arrays of 8-byte keys. It then needs a
// row of partial sums for every 64 tokens.
int64_t EmbeddingGradWorkspace(const Signature& s, const Target& target) {
  if (target.device != DeviceKind::kCuda) return 0;
  const int64_t tokens = s.inputs.back().elements();
  return (16 * tokens) + (CeilDiv(tokens, 64) * s.outputs[0].dim(1) * 4);
}

// embedding_grad(dy [..., width], ids) -> f32[rows, width]. Row r is the sum of
// the rows of dy whose id is r.
OpDef EmbeddingGradOp() {
  return {.name = "embedding_grad",
          .arity = 2,
          .attributes = {Required<int64_t>("rows"), Vocabulary()},
          .infer = [](const Signature& s) -> Inferred {
            const TensorType& dy = s.inputs[0];
            SW_RETURN_IF_ERROR(ExpectRows(dy));
            SW_RETURN_IF_ERROR(
                ExpectType("ids", s.inputs[1], {DType::kI32, Leading(dy)}));
            return Types{{DType::kF32, {s.attributes.Int("rows"), dy.dim(-1)}}};
          },
          .workspace = EmbeddingGradWorkspace,
          .accumulating_form = "embedding_grad_add",
          .plus_form = "embedding_grad_plus"};
}

// In place, it touches only the rows that the ids name.
OpDef SparseEmbeddingGradOp(Aliasing aliasing) {
  OpDef op = WithAddend(EmbeddingGradOp(), aliasing);
  op.workspace = EmbeddingGradWorkspace;
  op.flops = [](const Signature& s) { return s.inputs[1].elements(); };
  op.bytes = [](const Signature& s) {
    return s.inputs[1].bytes() + (8 * s.inputs[1].elements());
  };
  return op;
}

// If it is not 0, only so many logits of each row are classes. The rest are
// padding, which may hold anything and gets a gradient of 0.
AttributeSpec Classes() { return {"classes", int64_t{0}}; }

// The type of one f32 for each target.
absl::StatusOr<TensorType> PerTarget(const Signature& s) {
  SW_RETURN_IF_ERROR(ExpectRows(s.inputs[0]));
  if (const int64_t classes = s.attributes.Int("classes");
      classes < 0 || classes > s.inputs[0].dim(-1)) {
    return Invalid(ToString(s.inputs[0]), " cannot hold ", classes, " classes");
  }
  const Shape shape = Leading(s.inputs[0]);
  SW_RETURN_IF_ERROR(
      ExpectType(absl::StrCat("the targets of ", ToString(s.inputs[0])),
                 s.inputs[1], {DType::kI32, shape}));
  return TensorType{DType::kF32, shape};
}

// cross_entropy(logits [..., classes], targets i32[...]) -> loss, lse, both
// f32[...]. lse is log(sum(exp(logits))) and loss is lse - logits[target]. Both
// are 0 where the target is negative, whatever the logits are.
OpDef CrossEntropyOp() {
  return {.name = "cross_entropy",
          .arity = 2,
          .attributes = {Classes(), Vocabulary()},
          .infer = [](const Signature& s) -> Inferred {
            SW_ASSIGN_OR_RETURN(const TensorType type, PerTarget(s));
            return Types{type, type};
          },
          .gradient =
              [](const Backward& b) {
                return Gradients{Apply("cross_entropy_grad", b.inputs[0],
                                       {b.inputs[1], b.outputs[1], b.dy},
                                       b.attributes)};
              },
          .axes = Axes("...*,...->...,..."),
          .index_operand =
              [](const Signature& s) {
                return IndexOperand{.input = 1,
                                    .limit = s.inputs[0].dim(-1),
                                    .negative_is_masked = true};
              }};
}

// cross_entropy_grad(logits, targets, lse, dloss) is
// dloss * (exp(logits - lse) - onehot(target)), and 0 for a negative target.
// A target past the classes has no one-hot term.
OpDef CrossEntropyGradOp() {
  return {.name = "cross_entropy_grad",
          .arity = 4,
          .attributes = {Classes(), Vocabulary()},
          .infer = [](const Signature& s) -> Inferred {
            SW_ASSIGN_OR_RETURN(const TensorType type, PerTarget(s));
            SW_RETURN_IF_ERROR(ExpectType("lse", s.inputs[2], type));
            SW_RETURN_IF_ERROR(ExpectType("dloss", s.inputs[3], type));
            return Types{s.inputs[0]};
          },
          .aliasing = Aliasing::kMayReuse};
}

// cross_entropy_both(logits, targets, dloss) -> what cross_entropy_grad gives,
// and the loss, from one visit to each row.
OpDef CrossEntropyBothOp() {
  return {.name = "cross_entropy_both",
          .arity = 3,
          .attributes = {Classes(), Vocabulary()},
          .infer = [](const Signature& s) -> Inferred {
            SW_ASSIGN_OR_RETURN(const TensorType type, PerTarget(s));
            SW_RETURN_IF_ERROR(ExpectType("dloss", s.inputs[2], type));
            return Types{s.inputs[0], type};
          },
          .aliasing = Aliasing::kMayReuse};
}

// select_ids(ids i32[...], bounds i32[n]) -> like ids. It keeps the ids from
// the first bound up to the last, and with `rebase` counts them from the first.
// A negative id stays as it is, and any other becomes `other`.
OpDef SelectIdsOp() {
  return {
      .name = "select_ids",
      .arity = 2,
      .attributes = {Required<int64_t>("other"), {"rebase", false}},
      .infer = [](const Signature& s) -> Inferred {
        const TensorType& ids = s.inputs[0];
        SW_RETURN_IF_ERROR(ExpectType("ids", ids, {DType::kI32, ids.shape}));
        SW_RETURN_IF_ERROR(ExpectType("the bounds", s.inputs[1],
                                      {DType::kI32, {s.inputs[1].elements()}}));
        return Types{ids};
      }};
}

// widen_nf4(words) gives the matrix that i32 words hold in NF4, in the declared
// shape and float type. ir/nf4.h describes the words.
OpDef WidenNf4Op() {
  return {.name = std::string(nf4::kWidenOp),
          .declares_type = true,
          .infer = [](const Signature& s) -> Inferred {
            SW_RETURN_IF_ERROR(ExpectFloat(s.outputs[0]));
            const nf4::Layout layout{s.outputs[0].elements()};
            SW_RETURN_IF_ERROR(ExpectType("the words", s.inputs[0],
                                          {DType::kI32, {layout.words()}}));
            return Types{s.outputs[0]};
          }};
}

}  // namespace

void DefineLookupOps(std::vector<OpDef>& ops) {
  ops.insert(ops.end(), {EmbeddingOp(), EmbeddingGradOp(),
                         SparseEmbeddingGradOp(Aliasing::kMayReuse),
                         SparseEmbeddingGradOp(Aliasing::kOverwrites),
                         CrossEntropyBothOp(), CrossEntropyOp(),
                         CrossEntropyGradOp(), SelectIdsOp(), WidenNf4Op()});
}

}  // namespace shardwright

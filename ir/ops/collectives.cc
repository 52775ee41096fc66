// Ops that work across the ranks of a `group`, which is named as in ir/mesh.h.

#include "shardwright/ir/collectives.h"

#include <string>
#include <utility>
#include <vector>

#include "shardwright/ir/builder.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/ops/families.h"

namespace shardwright {
namespace {

// Completes an op that has a group.
OpDef Grouped(OpDef op) {
  op.attributes.push_back({kGroupAttribute, Name(RankGroup::World())});
  op.infer = [infer = std::move(op.infer)](const Signature& s) -> Inferred {
    const std::string& name = s.attributes.String(kGroupAttribute);
    if (!RankGroup::Parse(name))
      return Invalid("there is no group of ranks '", name, "'");
    return infer(s);
  };
  return op;
}

// Checks that each whole is the same number of its flat shards.
absl::Status CheckShards(const Types& shards, const Types& wholes) {
  if (shards.size() != wholes.size()) {
    return Invalid("needs one result for each operand");
  }
  const int64_t ranks = wholes[0].elements() / shards[0].elements();
  for (size_t i = 0; i < shards.size(); ++i) {
    const TensorType whole{shards[i].dtype, {shards[i].elements() * ranks}};
    if (shards[i].rank() != 1 || wholes[i] != whole) {
      return Invalid(ToString(shards[i]), " is not a flat shard of ",
                     ToString(wholes[i]));
    }
  }
  return absl::OkStatus();
}

Inferred InferWholes(const Signature& s) {
  SW_RETURN_IF_ERROR(CheckShards(s.inputs, s.outputs));
  return s.outputs;
}

Inferred InferShards(const Signature& s) {
  SW_RETURN_IF_ERROR(CheckShards(s.outputs, s.inputs));
  return s.outputs;
}

Inferred InferUnchanged(const Signature& s) { return s.inputs; }

int64_t TwiceTheResult(const Signature& s) { return 2 * s.outputs[0].bytes(); }

// These move weights, gradients and the like, on streams of their own. Each
// operand is a collective by itself, and all of them are launched together.
void DefineStateCollectives(std::vector<OpDef>& ops) {
  const auto define = [&](OpDef op) {
    op.kind = OpKind::kCollective;
    op.arity = kVariadic;
    ops.push_back(Grouped(std::move(op)));
  };
  // Joins the ranks' flat shards in rank order.
  define({.name = "all_gather", .declares_type = true, .infer = InferWholes});
  // Gives rank r the r-th run of the sum over ranks.
  define(
      {.name = "reduce_scatter", .declares_type = true, .infer = InferShards});
  // Gives every rank the sum over ranks, in place.
  define({.name = "all_reduce",
          .infer = InferUnchanged,
          .aliasing = Aliasing::kOverwrites});
  // Each operand is an equal run for each rank. Run j of rank r's result is run
  // r of rank j's operand.
  define({.name = "all_to_all", .infer = InferUnchanged});

  // Gives rank r the r-th run of its own operand, with no communication.
  ops.push_back(Grouped({.name = "own_shard",
                         .kind = OpKind::kTransfer,
                         .declares_type = true,
                         .infer = InferShards,
                         .bytes = TwiceTheResult}));
}

absl::Status ExpectParts(const TensorType& type) {
  if (type.rank() == 2) return absl::OkStatus();
  return Invalid("needs a row for each rank, not ", ToString(type));
}

Inferred InferOnePart(const Signature& s) {
  SW_RETURN_IF_ERROR(ExpectParts(s.inputs[0]));
  return Types{{s.inputs[0].dtype, {s.inputs[0].dim(1)}}};
}

Attributes SameGroup(const Backward& b) {
  return {{kGroupAttribute, b.attributes.String(kGroupAttribute)}};
}

// The other ranks' rows get zeros.
Gradients OwnPartGradient(const Backward& b) {
  const Tensor rows = Iota(b.dy, {b.inputs[0].dim(0), 1}, 0);
  const Tensor own = Apply("own_part", rows, {}, SameGroup(b));
  const Tensor is_own = Equal(Cast(rows, DType::kF32), Cast(own, DType::kF32));
  return {Cast(is_own, b.dy.dtype()) * b.dy};
}

// These move activations, in line with the kernels. The class Collectives of
// ir/collectives.h describes them.
void DefineActivationCollectives(std::vector<OpDef>& ops) {
  const auto define = [&](OpDef op) {
    op.precision = Precision::kKeep;
    ops.push_back(Grouped(std::move(op)));
  };
  define({.name = "all_gather_parts",
          .kind = OpKind::kCollective,
          .attributes = {Required<int64_t>("parts")},
          .infer =
              [](const Signature& s) {
                return Types{
                    {s.inputs[0].dtype,
                     {s.attributes.Int("parts"), s.inputs[0].elements()}}};
              },
          .gradient =
              [](const Backward& b) {
                return Gradients{
                    Apply("reduce_scatter_parts", b.dy, {}, SameGroup(b))};
              },
          .axes = Axes("m->*m")});
  define({.name = "reduce_scatter_parts",
          .kind = OpKind::kCollective,
          .infer = InferOnePart,
          .gradient =
              [](const Backward& b) {
                Attributes attributes = SameGroup(b);
                attributes.Set("parts", b.inputs[0].dim(0));
                return Gradients{
                    Apply("all_gather_parts", b.dy, {}, attributes)};
              },
          .axes = Axes("*m->m")});
  define({.name = "all_to_all_parts",
          .kind = OpKind::kCollective,
          .infer = [](const Signature& s) -> Inferred {
            SW_RETURN_IF_ERROR(ExpectParts(s.inputs[0]));
            return s.inputs;
          },
          .gradient =
              [](const Backward& b) {
                return Gradients{
                    Apply("all_to_all_parts", b.dy, {}, SameGroup(b))};
              },
          .axes = Axes("*m->*m")});
  define({.name = "own_part",
          .kind = OpKind::kTransfer,
          .infer = InferOnePart,
          .gradient = OwnPartGradient,
          .axes = Axes("*m->m"),
          .bytes = TwiceTheResult});
}

}  // namespace

void DefineCollectiveOps(std::vector<OpDef>& ops) {
  DefineStateCollectives(ops);
  DefineActivationCollectives(ops);
}

}  // namespace shardwright

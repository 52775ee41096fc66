// Ops that join a model's graph to the rest of a step: its data and its state.
// None of them has a kernel.

#include <string>
#include <utility>
#include <vector>

#include "shardwright/ir/nf4.h"
#include "shardwright/ir/ops/families.h"
#include "shardwright/ir/state.h"

namespace shardwright {
namespace {

int64_t NoBytes(const Signature& /*s*/) { return 0; }

// An op that makes a named value of the declared type from no operands.
OpDef SourceOp(std::string name, OpKind kind,
               std::vector<AttributeSpec> attributes) {
  attributes.insert(attributes.begin(), Required<std::string>("name"));
  return {.name = std::move(name),
          .kind = kind,
          .arity = 0,
          .attributes = std::move(attributes),
          .declares_type = true,
          .infer = [](const Signature& s) { return Types{s.outputs[0]}; },
          .has_effect = kind != OpKind::kTransfer};
}

// An op that takes a named f32 value out of the graph.
OpDef SinkOp(std::string name, OpKind kind) {
  return {.name = std::move(name),
          .kind = kind,
          .attributes = {Required<std::string>("name")},
          .infer = [](const Signature& s) -> Inferred {
            SW_RETURN_IF_ERROR(ExpectType("the operand", s.inputs[0],
                                          {DType::kF32, s.inputs[0].shape}));
            return Types{};
          },
          .precision = Precision::kFloat32,
          .has_effect = true};
}

absl::Status CheckTier(const Signature& s, std::string_view attribute) {
  const std::string& name = s.attributes.String(attribute);
  if (ParseTier(name)) return absl::OkStatus();
  return Invalid("there is no tier '", name, "'");
}

// An op that copies its last operand from one tier to another.
OpDef Move(std::string name, int arity) {
  return {.name = std::move(name),
          .kind = OpKind::kMove,
          .arity = arity,
          .attributes = {Required<std::string>("from"),
                         Required<std::string>("to")},
          .infer = [](const Signature& s) -> Inferred {
            SW_RETURN_IF_ERROR(CheckTier(s, "from"));
            SW_RETURN_IF_ERROR(CheckTier(s, "to"));
            if (s.attributes.String("from") == s.attributes.String("to")) {
              return Invalid("needs two different tiers");
            }
            const TensorType& to = s.inputs.front();
            const TensorType& from = s.inputs.back();
            if (from.dtype != to.dtype || from.bytes() != to.bytes()) {
              return Invalid("cannot write ", ToString(from), " over ",
                             ToString(to));
            }
            return Types{to};
          },
          .bytes = [](const Signature& s) { return s.inputs[0].bytes(); }};
}

void DefineMoves(std::vector<OpDef>& ops) {
  // A copy of the operand in another tier's scratch, which the disk has none
  // of.
  ops.push_back(Move("move", 1));

  // store(target, x): writes x over a target in another tier.
  OpDef store = Move("store", 2);
  store.aliasing = Aliasing::kOverwrites;
  ops.push_back(std::move(store));
}

}  // namespace

void DefineStepOps(std::vector<OpDef>& ops) {
  // Data from the host: one value for each micro-batch, or for the update.
  ops.push_back(SourceOp("input", OpKind::kTransfer, {}));
  // A value for the host, which a pass sums over micro-batches and ranks.
  ops.push_back(SinkOp("report", OpKind::kTransfer));
  // A value of which the host gets each micro-batch's.
  ops.push_back(SinkOp("output", OpKind::kTransfer));

  // A whole weight as the model sees it, and the gradient of one. A frozen
  // weight may have a `storage` of ir/nf4.h. After partitioning it may be one
  // part of a weight, and the last three attributes are then its WeightSplit.
  ops.push_back(SourceOp("parameter", OpKind::kAbstract,
                         {{"block", std::string()},
                          {"trainable", true},
                          {nf4::kStorageAttribute, std::string()},
                          {"split", std::string()},
                          {"split_axis", int64_t{0}},
                          {"split_runs", int64_t{1}}}));
  ops.push_back(SinkOp("gradient", OpKind::kAbstract));

  // Asks mixed precision to leave a module and its submodules in fp32.
  ops.push_back({.name = "keep_float32",
                 .kind = OpKind::kFree,
                 .arity = 0,
                 .attributes = {Required<std::string>("module")},
                 .infer = [](const Signature& /*s*/) { return Types{}; }});

  // This rank's flat part of a tensor that lasts from step to step. `name`,
  // `shape` and `block` are its parameter's, and `slot` says which of that
  // parameter's tensors it is: see ir/state.h.
  OpDef state = SourceOp("state", OpKind::kFree,
                         {{"slot", std::string(kMasterSlot)},
                          {"shape", Shape()},
                          {"block", std::string()},
                          {"tier", std::string(Name(Tier::kDevice))}});
  state.infer = [](const Signature& s) -> Inferred {
    SW_RETURN_IF_ERROR(CheckTier(s, "tier"));
    return Types{s.outputs[0]};
  };
  ops.push_back(std::move(state));

  // The operand, marked as the finished gradient of the named parameter.
  ops.push_back({.name = "gradient_of",
                 .kind = OpKind::kFree,
                 .attributes = {Required<std::string>("name")},
                 .infer = [](const Signature& s) { return s.inputs; },
                 .aliasing = Aliasing::kView});

  // The operand, marked as the end of an update's first half: see MatrixRule.
  ops.push_back({.name = "direction_of",
                 .kind = OpKind::kFree,
                 .infer = [](const Signature& s) { return s.inputs; },
                 .aliasing = Aliasing::kView});

  // The operand's elements, then zeros, in memory that no other value shares.
  // It moves nothing when it can take over the operand's buffer.
  ops.push_back({.name = "copy",
                 .kind = OpKind::kTransfer,
                 .declares_type = true,
                 .infer = [](const Signature& s) -> Inferred {
                   const TensorType type{s.inputs[0].dtype, s.outputs[0].shape};
                   if (type.elements() < s.inputs[0].elements()) {
                     return Invalid(ToString(s.inputs[0]), " does not fit in ",
                                    ToString(type));
                   }
                   return Types{type};
                 },
                 .bytes = NoBytes,
                 .aliasing = Aliasing::kMayExtend});

  // The end of an asynchronous operation. It keeps the operation's buffers from
  // being reused until here, so that nothing before it has to wait.
  ops.push_back({.name = "done",
                 .kind = OpKind::kFree,
                 .arity = kVariadic,
                 .infer = [](const Signature& /*s*/) { return Types{}; },
                 .has_effect = true});

  // Makes its stream wait for its operands, and does nothing else.
  ops.push_back({.name = "await",
                 .kind = OpKind::kTransfer,
                 .arity = kVariadic,
                 .infer = [](const Signature& /*s*/) { return Types{}; },
                 .bytes = NoBytes,
                 .has_effect = true});

  // carry(entering, next) ends the middle section. `entering` came from the
  // first section and is dead before `next` is made. They share a buffer, so a
  // later replay finds the last one's `next` as its `entering`, and the result
  // is `next`, or `entering` if the middle never ran.
  ops.push_back({.name = "carry",
                 .kind = OpKind::kFree,
                 .arity = 2,
                 .infer = [](const Signature& s) -> Inferred {
                   SW_RETURN_IF_ERROR(
                       ExpectType("next", s.inputs[1], s.inputs[0]));
                   return Types{s.inputs[0]};
                 },
                 .aliasing = Aliasing::kCarries,
                 .has_effect = true});

  // Memory with nothing in it, for a carry that only holds a buffer.
  ops.push_back({.name = "reserve",
                 .kind = OpKind::kFree,
                 .arity = 0,
                 .declares_type = true,
                 .infer = [](const Signature& s) { return s.outputs; }});

  // Every bit set, which is NaN in each float type.
  ops.push_back({.name = "poison",
                 .kind = OpKind::kTransfer,
                 .arity = 0,
                 .declares_type = true,
                 .infer = [](const Signature& s) { return s.outputs; }});

  DefineMoves(ops);
}

}  // namespace shardwright

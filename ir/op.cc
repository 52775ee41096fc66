#include "shardwright/ir/op.h"

#include <algorithm>
#include <utility>

#include "shardwright/base/status.h"

namespace shardwright {
namespace {

// Returns `given` in the definition's order, with defaults filled in.
absl::StatusOr<Attributes> Complete(const OpDef& op, const Attributes& given) {
  for (const auto& [name, value] : given.entries()) {
    if (std::ranges::count(op.attributes, name, &AttributeSpec::name) == 0) {
      return Invalid("has no attribute '", name, "'");
    }
  }
  Attributes complete;
  for (const AttributeSpec& spec : op.attributes) {
    const Attribute* value = given.Find(spec.name);
    if (value == nullptr && spec.required) {
      return Invalid("needs the attribute '", spec.name, "'");
    }
    if (value != nullptr && value->index() != spec.value.index()) {
      return Invalid("attribute '", spec.name, "' must be ",
                     DescribeType(spec.value));
    }
    complete.Set(spec.name, value != nullptr ? *value : spec.value);
  }
  return complete;
}

// A kernel that does not know the fp8 types would take them for wider ones.
absl::Status CheckFloat8(const OpDef& op, const Types& types) {
  if (op.kind != OpKind::kKernel || op.takes_float8 ||
      std::ranges::none_of(types, IsFloat8, &TensorType::dtype)) {
    return absl::OkStatus();
  }
  return Invalid("has no kernel for fp8 tensors");
}

}  // namespace

absl::Status InferTypes(const OpDef& op, Signature& signature) {
  if (op.arity == kVariadic) {
    if (signature.inputs.empty()) return Invalid("needs at least one operand");
  } else if (std::cmp_not_equal(signature.inputs.size(), op.arity)) {
    return Invalid("takes ", op.arity, " operands, not ",
                   signature.inputs.size());
  }
  if (op.declares_type) {
    if (signature.outputs.empty()) return Invalid("needs a result type");
    for (const TensorType& type : signature.outputs) {
      SW_RETURN_IF_ERROR(CheckShape(type.shape));
    }
  }
  SW_ASSIGN_OR_RETURN(signature.attributes, Complete(op, signature.attributes));
  const AttributeErrors errors;
  absl::StatusOr<Types> outputs = op.infer(signature);
  SW_RETURN_IF_ERROR(errors.status());
  SW_ASSIGN_OR_RETURN(signature.outputs, std::move(outputs));
  for (const TensorType& type : signature.outputs) {
    SW_RETURN_IF_ERROR(CheckShape(type.shape));
  }
  SW_RETURN_IF_ERROR(CheckFloat8(op, signature.inputs));
  return CheckFloat8(op, signature.outputs);
}

Aliasing AliasingOf(const OpDef& op, const Attributes& attributes) {
  return op.aliasing_rule ? op.aliasing_rule(attributes) : op.aliasing;
}

Signature SignatureOf(const Graph& graph, const Node& node) {
  return {graph.types(node.inputs), graph.types(node.outputs), node.attributes};
}

Route Route::Of(const Attributes& attributes) {
  return {ParseTier(attributes.String("from")).value_or(Tier::kDevice),
          ParseTier(attributes.String("to")).value_or(Tier::kDevice)};
}

Attributes Route::ToAttributes() const {
  return {{"from", std::string(Name(from))}, {"to", std::string(Name(to))}};
}

StreamId Route::stream() const {
  if (from == Tier::kDisk) return StreamId::kRead;
  if (to == Tier::kDisk) return StreamId::kWrite;
  return to == Tier::kDevice ? StreamId::kUpload : StreamId::kDownload;
}

Cost CostOf(const OpDef& op, const Signature& signature) {
  if (op.kind == OpKind::kFree || op.kind == OpKind::kAbstract) return {};
  Cost cost;
  for (const Types* types : {&signature.inputs, &signature.outputs}) {
    for (const TensorType& type : *types) {
      cost.bytes += type.bytes();
      cost.flops = std::max(cost.flops, type.elements());
    }
  }
  if (op.kind != OpKind::kKernel) cost.flops = 0;
  if (op.flops) cost.flops = op.flops(signature);
  if (op.bytes) cost.bytes = op.bytes(signature);
  return cost;
}

}  // namespace shardwright

#include "shardwright/engine/custom_op.h"

#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/ir/op_registry.h"

namespace shardwright {
namespace {

absl::Status Register(CustomOp op) {
  if (op.arity < 1 && op.arity != kVariadic) {
    return Invalid("the op '", op.name, "' must take at least one operand");
  }
  if (!op.kernels.cpu && !op.kernels.cuda) {
    return Invalid("the op '", op.name, "' has no kernel");
  }
  const auto infer = [rule = std::move(op.infer)](
                         const Signature& s) -> absl::StatusOr<Types> {
    if (!rule) return Types{s.inputs[0]};
    SW_ASSIGN_OR_RETURN(Types types, rule(s));
    if (types.empty()) return Invalid("its shape rule gave no result");
    return types;
  };
  SW_RETURN_IF_ERROR(AddOp({.name = op.name,
                            .arity = op.arity,
                            .attributes = std::move(op.attributes),
                            .infer = infer,
                            .gradient = std::move(op.gradient),
                            .flops = std::move(op.flops),
                            .workspace = std::move(op.workspace),
                            .precision = op.precision}));
  return AddCustomKernels(op.name, std::move(op.kernels));
}

}  // namespace

absl::Status RegisterOp(CustomOp op, CallSite site) {
  return At(site, Register(std::move(op)));
}

}  // namespace shardwright

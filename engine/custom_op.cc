#include "shardwright/engine/custom_op.h"

#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/ir/op_registry.h"

namespace shardwright {
namespace {

// Has a kernel fail if it reads an attribute by a wrong name or type.
template <typename Kernel>
Kernel CheckingAttributes(Kernel kernel) {
  if (!kernel) return kernel;
  return [kernel](const KernelCall& call, const auto& where) {
    const AttributeErrors errors;
    const absl::Status status = kernel(call, where);
    return errors.status().ok() ? status : errors.status();
  };
}

absl::Status Register(CustomOp op) {
  if (op.arity < 1 && op.arity != kVariadic) {
    return Invalid("the op '", op.name, "' must take at least one operand");
  }
  if (!op.kernels.cpu && !op.kernels.cuda) {
    return Invalid("the op '", op.name, "' has no kernel");
  }

  const auto infer = [rule = std::move(op.infer), flops = op.flops,
                      workspace =
                          op.workspace](Signature s) -> absl::StatusOr<Types> {
    SW_ASSIGN_OR_RETURN(s.outputs, rule ? rule(s) : Types{s.inputs[0]});
    if (s.outputs.empty()) return Invalid("its shape rule gave no result");
    // A mistake in these two shows here, where the model's line is known.
    if (flops) flops(s);
    if (workspace) workspace(s, Target());
    return s.outputs;
  };

  SW_RETURN_IF_ERROR(AddOp({.name = op.name,
                            .arity = op.arity,
                            .attributes = std::move(op.attributes),
                            .infer = infer,
                            .gradient = std::move(op.gradient),
                            .flops = std::move(op.flops),
                            .workspace = std::move(op.workspace),
                            .precision = op.precision}));
  return AddCustomKernels(op.name,
                          {CheckingAttributes(std::move(op.kernels.cpu)),
                           CheckingAttributes(std::move(op.kernels.cuda))});
}

}  // namespace

absl::Status RegisterOp(CustomOp op, CallSite site) {
  return At(site, Register(std::move(op)));
}

}  // namespace shardwright

#include "shardwright/kernels/catalog/catalog.h"

#include <algorithm>

#include "shardwright/ir/joined.h"
#include "shardwright/ir/matmul_form.h"
#include "shardwright/kernels/catalog/attention.h"
#include "shardwright/kernels/catalog/delta_rule.h"
#include "shardwright/kernels/catalog/fp8.h"
#include "shardwright/kernels/catalog/products.h"

namespace shardwright::catalog {
namespace {

// The matmul that a joined product is where its weights lie together, as far as
// ChooseMatmul reads it.
Signature AsOneMatmul(const OpDef& op, const Signature& s) {
  const bool of_weights = joined::IsWeightGrad(op.name);
  TensorType result = s.outputs[0];
  for (size_t i = 1; i < s.outputs.size(); ++i)
    result.shape[0] += s.outputs[i].dim(0);
  return {{s.inputs[of_weights ? s.inputs.size() - 2 : 0]},
          {result},
          MatmulForm{.transpose_a = of_weights}.ToAttributes()};
}

KernelChoice ChooseByFamily(const OpDef& op, const Signature& s,
                            const Target& target) {
  switch (op.family) {
    case OpFamily::kMatmul:
      return ChooseMatmul(s, target);
    case OpFamily::kFp8Matmul:
      return ChooseFp8Matmul(s, target);
    case OpFamily::kGroupedMatmul:
      return ChooseGroupedMatmul(s, target);
    case OpFamily::kAttention:
      return ChooseAttention(s, op.name == "attention_grad", target);
    case OpFamily::kDeltaRule:
      return ChooseDeltaRule(s, op.name == "delta_rule_grad", target);
    case OpFamily::kOther:
      break;
  }
  return {.workspace_bytes = op.workspace ? op.workspace(s, target) : 0};
}

}  // namespace

KernelChoice ChooseKernel(const OpDef& op, const Signature& signature,
                          const Target& target) {
  if (op.family == OpFamily::kMatmul && joined::IsProduct(op.name))
    return ChooseKernel(*FindOp("matmul"), AsOneMatmul(op, signature), target);
  KernelChoice choice = ChooseByFamily(op, signature, target);
  // The planner's estimates price a matmul before it is cast to fp8.
  if (op.family == OpFamily::kMatmul &&
      MatmulForm::Of(signature.attributes, signature.inputs.size()).a_format) {
    choice.efficiency = Fp8Speedup(target);
  }
  if (std::ranges::none_of(signature.inputs, IsNarrow, &TensorType::dtype)) {
    return choice;
  }
  if (target.device == DeviceKind::kCuda && op.family != OpFamily::kOther) {
    choice.slow_path = choice.unit != Unit::kTensorCores;
  }
  return choice;
}

}  // namespace shardwright::catalog

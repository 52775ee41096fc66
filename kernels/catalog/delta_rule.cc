#include "shardwright/kernels/catalog/delta_rule.h"

#include "shardwright/kernels/catalog/delta_rule_workspace.h"

namespace shardwright::catalog {

KernelChoice ChooseDeltaRule(const Signature& s, bool backward,
                             const Target& target) {
  const TensorType& q = s.inputs[0];
  const TensorType& v = s.inputs[2];
  // The gradient makes the states again, which its op does not count.
  const double share = backward ? 0.75 : 1;
  if (target.device == DeviceKind::kCpu) {
    const int64_t floats = CpuDeltaLayout(q, v).thread_floats(backward);
    return {.name = "cpu_delta_rule",
            .efficiency = 0.6 * share,
            .workspace_bytes = target.threads * floats * 4};
  }
  // These efficiencies are estimates, which bench/kernels.cc measures. The time
  // goes into walking the chunks one after another and into moving their states
  // through memory, so faster tensor cores gain little.
  const CudaDeltaLayout layout(q, v, backward);
  const double filled =
      static_cast<double>(q.dim(3) * v.dim(3)) /
      (layout.key_tiles * layout.value_tiles * layout.side * layout.side);
  if (!IsNarrow(q.dtype)) {
    return {"delta_rule_fp32", Unit::kFloat32, 0.1 * share * filled,
            layout.bytes};
  }
  const int generation = target.architecture / 10;
  const double efficiency = generation == 9 || generation == 10 ? 0.07 : 0.14;
  return {"delta_rule_mma", Unit::kTensorCores, efficiency * share * filled,
          layout.bytes};
}

}  // namespace shardwright::catalog

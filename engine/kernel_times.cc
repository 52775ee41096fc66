#include "shardwright/engine/kernel_times.h"

#include <algorithm>
#include <functional>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "shardwright/kernels/catalog/catalog.h"
#include "shardwright/passes/tuning.h"

namespace shardwright {

std::vector<PlanSummary::KernelTime> TimeKernels(const Program& program,
                                                 const PassContext& context) {
  using KernelTime = PlanSummary::KernelTime;
  std::vector<KernelTime> times;
  for (const Instruction& instruction : program.instructions) {
    const OpDef& op = *instruction.op;
    if (op.family == OpFamily::kOther) continue;
    const Signature signature = SignatureOf(instruction);
    const catalog::KernelChoice kernel =
        catalog::ChooseKernel(op, signature, context.target);
    const bool tensor_cores = kernel.unit == catalog::Unit::kTensorCores;
    auto time = std::ranges::find_if(times, [&](const KernelTime& other) {
      return other.op == op.name && other.kernel == kernel.name &&
             other.tensor_cores == tensor_cores &&
             other.slow_path == kernel.slow_path;
    });
    if (time == times.end()) {
      time = times.insert(time, {op.name, std::string(kernel.name),
                                 tensor_cores, kernel.slow_path});
    }
    const int64_t runs = instruction.metadata.section == Section::kMiddle
                             ? context.micro_steps - 2
                             : 1;
    time->seconds +=
        static_cast<double>(runs) * context.costs.Seconds(op, signature);
    time->workspace_bytes =
        std::max(time->workspace_bytes, kernel.workspace_bytes);
  }
  std::ranges::stable_sort(times, std::greater(), &KernelTime::seconds);
  return times;
}

std::optional<std::string> UntunedNote(const Program& program,
                                       const CostModel& costs) {
  if (!costs.has_tuned_kernels()) return std::nullopt;
  std::set<std::string> all;
  std::set<std::string> untuned;
  for (const Instruction& instruction : program.instructions) {
    const OpDef& op = *instruction.op;
    const Signature signature = SignatureOf(instruction);
    if (!IsTunable(op, signature)) continue;
    all.insert(CallName(op, signature));
    if (costs.Tuned(op, signature) == nullptr)
      untuned.insert(CallName(op, signature));
  }
  if (untuned.empty()) return std::nullopt;
  return absl::StrCat("the profile has no time for ", untuned.size(),
                      " of the ", all.size(),
                      " kinds of matmul and attention in this step; "
                      "`shardwright calibrate CONFIG` times a config's");
}

std::optional<std::string> SlowPathWarning(const PlanSummary& plan) {
  double seconds = 0;
  std::vector<std::string> ops;
  for (const PlanSummary::KernelTime& time : plan.kernels) {
    if (!time.slow_path) continue;
    seconds += time.seconds;
    ops.push_back(time.op);
  }
  if (seconds <= plan.step_seconds / 10) return std::nullopt;
  return absl::StrFormat(
      "%.0f%% of the predicted step is on a slow path, without tensor cores: "
      "%s",
      100 * seconds / plan.step_seconds, absl::StrJoin(ops, ", "));
}

}  // namespace shardwright

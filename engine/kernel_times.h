// Which kernels do a step's arithmetic, and how long each is predicted to take.

#ifndef SHARDWRIGHT_ENGINE_KERNEL_TIMES_H_
#define SHARDWRIGHT_ENGINE_KERNEL_TIMES_H_

#include <optional>
#include <string>
#include <vector>

#include "shardwright/engine/summary.h"
#include "shardwright/ir/program.h"
#include "shardwright/passes/pass.h"

namespace shardwright {

// Computes PlanSummary::kernels for a step of context.micro_steps micro-steps.
std::vector<PlanSummary::KernelTime> TimeKernels(const Program& program,
                                                 const PassContext& context);

// Returns a note if the profile has tuned kernels, and lacks calls of the step.
std::optional<std::string> UntunedNote(const Program& program,
                                       const CostModel& costs);

// Returns a warning if over a tenth of the step is on slow paths.
std::optional<std::string> SlowPathWarning(const PlanSummary& plan);

}  // namespace shardwright

#endif  // SHARDWRIGHT_ENGINE_KERNEL_TIMES_H_

#ifndef SHARDWRIGHT_ENGINE_REPORT_H_
#define SHARDWRIGHT_ENGINE_REPORT_H_

#include <vector>

#include "shardwright/engine/summary.h"
#include "shardwright/engine/timeline.h"
#include "shardwright/engine/training_plan.h"
#include "shardwright/passes/compiler.h"

namespace shardwright {

// Describes a plan whose programs are compiled. `step` is its training step.
PlanSummary Summarize(const TrainingPlan& plan, const CompiledStep& step,
                      const PassContext& context);

// These give the memory that the device holds all through a step, and that
// memory with some scratch added.
PlanSummary::Memory StateOnDevice(const TrainingPlan& plan);
PlanSummary::Memory WithScratch(PlanSummary::Memory memory,
                                const BytesByPurpose& scratch);

// Describes each instruction of the training step.
std::vector<Timeline::Op> TimelineOps(const TrainingPlan& plan);

}  // namespace shardwright

#endif  // SHARDWRIGHT_ENGINE_REPORT_H_

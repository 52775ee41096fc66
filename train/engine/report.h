#ifndef SHARDWRIGHT_TRAIN_ENGINE_REPORT_H_
#define SHARDWRIGHT_TRAIN_ENGINE_REPORT_H_

#include "shardwright/passes/compiler.h"
#include "shardwright/train/engine/planner.h"
#include "shardwright/train/engine/summary.h"

namespace shardwright {

// Describes a plan whose programs are compiled. `step` is its training step.
PlanSummary Summarize(const TrainingPlan& plan, const CompiledStep& step,
                      const PassContext& context);

}  // namespace shardwright

#endif  // SHARDWRIGHT_TRAIN_ENGINE_REPORT_H_

#ifndef SHARDWRIGHT_TRAIN_ENGINE_PLANNER_H_
#define SHARDWRIGHT_TRAIN_ENGINE_PLANNER_H_

#include <cstdint>
#include <functional>

#include "absl/status/statusor.h"
#include "shardwright/ir/program.h"
#include "shardwright/ir/state.h"
#include "shardwright/passes/decisions.h"
#include "shardwright/passes/pipeline.h"
#include "shardwright/train/engine/setting.h"
#include "shardwright/train/engine/summary.h"
#include "shardwright/train/engine/trace.h"

namespace shardwright {

using Tracer = std::function<absl::StatusOr<Trace>(GraphBuilder::Options)>;

// Everything that is decided before a device is touched.
struct TrainingPlan {
  Target target;
  int64_t micro_batch = 0;
  // The model, at that micro-batch.
  Trace training_trace;
  Trace evaluation_trace;

  DecisionTable decisions;
  StateLayout state;
  Program training;
  Program evaluation;
  TierBytes arena_bytes;  // The two programs share the arenas.
  PlanSummary summary;
};

// Searches for the fastest plan that fits the budget, and compiles it. A budget
// that cannot be met is kResourceExhausted, with changes that would meet it.
absl::StatusOr<TrainingPlan> PlanTraining(const Tracer& tracer,
                                          const Setting& setting,
                                          Pipeline pipeline);

}  // namespace shardwright

#endif  // SHARDWRIGHT_TRAIN_ENGINE_PLANNER_H_

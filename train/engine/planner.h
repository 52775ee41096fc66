#ifndef SHARDWRIGHT_TRAIN_ENGINE_PLANNER_H_
#define SHARDWRIGHT_TRAIN_ENGINE_PLANNER_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "shardwright/ir/program.h"
#include "shardwright/ir/state.h"
#include "shardwright/nn/model.h"
#include "shardwright/passes/decisions.h"
#include "shardwright/train/engine/engine.h"
#include "shardwright/train/engine/options.h"
#include "shardwright/train/engine/platform.h"
#include "shardwright/train/engine/trace.h"

namespace shardwright {

// Everything that is decided before a device is touched.
struct TrainingPlan {
  EngineOptions options;  // With every `auto` resolved.
  const Platform* platform = nullptr;
  Target target;
  int64_t micro_batch = 0;

  BatchSpec batch;
  DecisionTable decisions;
  StateLayout state;
  Program training;
  Program evaluation;
  int64_t arena_bytes = 0;  // The two programs share one arena.
  PlanSummary summary;
};

// Resolves the options and compiles the programs. It takes the largest
// micro-batch that fits the budget, and for that the lowest stage that does.
absl::StatusOr<TrainingPlan> PlanTraining(const nn::Model& model,
                                          const EngineOptions& options);

}  // namespace shardwright

#endif  // SHARDWRIGHT_TRAIN_ENGINE_PLANNER_H_

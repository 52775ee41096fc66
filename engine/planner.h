#ifndef SHARDWRIGHT_ENGINE_PLANNER_H_
#define SHARDWRIGHT_ENGINE_PLANNER_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/engine/setting.h"
#include "shardwright/engine/summary.h"
#include "shardwright/engine/trace.h"
#include "shardwright/ir/program.h"
#include "shardwright/ir/state.h"
#include "shardwright/passes/decisions.h"
#include "shardwright/passes/memory/liveness.h"
#include "shardwright/passes/pipeline.h"

namespace shardwright {

using Tracer = std::function<absl::StatusOr<Trace>(GraphBuilder::Options)>;

// It refers to `model`.
Tracer TracerOf(const nn::Model& model);

// The one that compile.pipeline names.
absl::StatusOr<Pipeline> NamedPipeline(const EngineOptions& options);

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

  CostModel costs;
  std::vector<BytesByPurpose> scratch;  // As in CompiledStep, of `training`.
};

// Searches for the fastest plan that fits the budget, and compiles it. A budget
// that cannot be met is kResourceExhausted, with changes that would meet it.
absl::StatusOr<TrainingPlan> PlanTraining(const Tracer& tracer,
                                          const Setting& setting,
                                          Pipeline pipeline);

// The same with the named pipeline, in one process.
absl::StatusOr<TrainingPlan> PlanModel(const nn::Model& model,
                                       const Setting& setting);

// What the fastest plan under a device budget takes, if there is one. The
// calls share one search, which refers to the arguments.
struct Price {
  int64_t device_bytes = 0;
  double seconds = 0;
};
using BudgetProbe = std::function<std::optional<Price>(int64_t budget)>;
BudgetProbe ProbeBudgets(const Tracer& tracer, const Setting& setting,
                         const Pipeline& pipeline);

}  // namespace shardwright

#endif  // SHARDWRIGHT_ENGINE_PLANNER_H_

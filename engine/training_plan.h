#ifndef SHARDWRIGHT_ENGINE_TRAINING_PLAN_H_
#define SHARDWRIGHT_ENGINE_TRAINING_PLAN_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/engine/run_setup.h"
#include "shardwright/engine/summary.h"
#include "shardwright/engine/trace.h"
#include "shardwright/ir/program.h"
#include "shardwright/ir/state.h"
#include "shardwright/passes/decisions.h"
#include "shardwright/passes/memory/liveness.h"
#include "shardwright/passes/partition/partition.h"
#include "shardwright/passes/pipeline.h"

namespace shardwright {

// Returns the pipeline that compile.pipeline names.
absl::StatusOr<Pipeline> NamedPipeline(const EngineOptions& options);

struct CompiledProgram {
  Trace trace;  // At the plan's micro-batch, and not partitioned.
  Program program;
};

// Everything that is decided before a device is touched.
struct TrainingPlan {
  Target target;
  int64_t micro_batch = 0;
  SplitParameters split_parameters;
  DecisionTable decisions;
  StateLayout state;
  std::map<ProgramKind, CompiledProgram> programs;
  TierBytes arena_bytes;  // The programs share the arenas.
  PlanSummary summary;

  CostModel costs;
  // CompiledStep::scratch of the main program.
  std::vector<BytesByPurpose> scratch;

  // The name under which the decisions and the state have a parameter.
  const std::string& StoredAs(const std::string& parameter) const {
    const auto found = split_parameters.find(parameter);
    return found == split_parameters.end() ? parameter
                                           : found->second.stored_as;
  }

  // The program that the plan was chosen for: training, if there is any.
  const CompiledProgram& main() const { return programs.begin()->second; }
};

// Searches for the fastest plan that fits the budget, and compiles it. A budget
// that cannot be met is kResourceExhausted, with changes that would meet it.
absl::StatusOr<TrainingPlan> PlanTraining(const Tracer& tracer,
                                          const RunSetup& setup,
                                          Pipeline pipeline);

// Plans with the pipeline that the options name, in one process.
absl::StatusOr<TrainingPlan> PlanModel(const nn::Model& model,
                                       const RunSetup& setup);

// What the fastest plan under a device budget takes, if there is one. The
// calls share one search, which refers to the arguments.
struct Price {
  int64_t device_bytes = 0;
  double seconds = 0;
};
using BudgetProbe = std::function<std::optional<Price>(int64_t budget)>;
BudgetProbe ProbeBudgets(const Tracer& tracer, const RunSetup& setup,
                         const Pipeline& pipeline);

}  // namespace shardwright

#endif  // SHARDWRIGHT_ENGINE_TRAINING_PLAN_H_

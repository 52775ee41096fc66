#ifndef SHARDWRIGHT_PLANNER_EVALUATOR_H_
#define SHARDWRIGHT_PLANNER_EVALUATOR_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/ir/graph.h"
#include "shardwright/passes/compiler.h"
#include "shardwright/passes/decisions.h"
#include "shardwright/passes/pipeline.h"
#include "shardwright/planner/constraints.h"
#include "shardwright/planner/model_profile.h"

namespace shardwright {

// A plan that has been compiled and simulated.
struct EvaluatedPlan {
  DecisionTable decisions;
  TierBytes bytes;  // See MemoryOf.
  TierBytes state_bytes;
  double seconds = 0;
  std::string note;  // For the user, if the planner has one.
};

// Compiles and simulates decision tables, for one micro-batch size. The passes
// that come before the plan run only once, and so does each table.
class PlanEvaluator {
 public:
  static absl::StatusOr<PlanEvaluator> Create(Graph forward,
                                              const Pipeline& pipeline,
                                              const PassContext& context);

  absl::StatusOr<EvaluatedPlan> Evaluate(const DecisionTable& decisions) const;

  // The same for several tables, side by side if the pipeline is built in.
  absl::StatusOr<std::vector<EvaluatedPlan>> EvaluateAll(
      const std::vector<DecisionTable>& tables) const;
  // The mean time of steps that take these numbers of micro-steps, or as few as
  // the program allows.
  absl::StatusOr<double> MeanSeconds(
      const DecisionTable& decisions,
      const std::vector<int64_t>& micro_steps) const;
  // The size of a step before it is lowered, which the time of an evaluation is
  // in proportion to.
  int64_t step_nodes() const;

  // The table of a stage, with no recomputation or with all of it.
  DecisionTable StageTable(int stage, bool recompute) const;

  const ModelProfile& profile() const { return profile_; }
  const PassContext& context() const { return context_; }

 private:
  PlanEvaluator(Graph graph, Pipeline rest, const PassContext& context);

  absl::StatusOr<CompiledStep> Compile(const DecisionTable& decisions) const;

  absl::StatusOr<EvaluatedPlan> CompileAndSimulate(
      const DecisionTable& decisions) const;

  Graph graph_;
  Pipeline rest_;
  PassContext context_;
  ModelProfile profile_;
  mutable std::vector<EvaluatedPlan> evaluated_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLANNER_EVALUATOR_H_

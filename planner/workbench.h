#ifndef SHARDWRIGHT_PLANNER_WORKBENCH_H_
#define SHARDWRIGHT_PLANNER_WORKBENCH_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/ir/graph.h"
#include "shardwright/passes/compiler.h"
#include "shardwright/passes/decisions.h"
#include "shardwright/passes/pipeline.h"
#include "shardwright/planner/footprint.h"
#include "shardwright/planner/limits.h"

namespace shardwright {

// A plan that has been compiled and simulated.
struct Trial {
  DecisionTable decisions;
  TierBytes bytes;  // See MemoryOf.
  TierBytes state_bytes;
  double seconds = 0;
};

// Tries decision tables on one micro-batch size. The passes that come before
// the plan run only once.
class Workbench {
 public:
  static absl::StatusOr<Workbench> Create(Graph forward,
                                          const Pipeline& pipeline,
                                          const PassContext& context);

  absl::StatusOr<Trial> Try(const DecisionTable& decisions) const;

  // The same, for several tables, of which width() run side by side.
  absl::StatusOr<std::vector<Trial>> TryAll(
      const std::vector<const DecisionTable*>& tables) const;
  // The mean time of steps that take these numbers of micro-steps, or as few as
  // the program allows.
  absl::StatusOr<double> MeanSeconds(
      const DecisionTable& decisions,
      const std::vector<int64_t>& micro_steps) const;
  // A user's pass is never run on two threads at once.
  size_t width() const;

  // The table of a stage, with no recomputation or with all of it.
  DecisionTable Classic(int stage, bool recompute) const;

  const Footprint& footprint() const { return footprint_; }
  const PassContext& context() const { return context_; }
  Strategy strategy() const { return rest_.strategy(); }

 private:
  Workbench(Graph graph, Pipeline rest, const PassContext& context);

  absl::StatusOr<CompiledStep> Compile(const DecisionTable& decisions) const;

  Graph graph_;
  Pipeline rest_;
  PassContext context_;
  Footprint footprint_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLANNER_WORKBENCH_H_

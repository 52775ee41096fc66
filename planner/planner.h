#ifndef SHARDWRIGHT_PLANNER_PLANNER_H_
#define SHARDWRIGHT_PLANNER_PLANNER_H_

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/planner/candidates.h"
#include "shardwright/planner/constraints.h"
#include "shardwright/planner/evaluator.h"

namespace shardwright {

// A model at one micro-batch size, and what its plan must keep to.
struct PlanningProblem {
  const PlanEvaluator& evaluator;
  const Constraints& constraints;
  const CandidateSet& candidates;
  // A candidate that must take this long need not be tried, as another mesh is
  // faster. Unlike a time to beat, it makes no heuristic more choosy.
  double cutoff_seconds = std::numeric_limits<double>::infinity();
};

// Fills in the decision table for a pipeline, which names its planner. Ours is
// in candidate_search.h, and those of the baselines are in baselines/.
class Planner {
 public:
  virtual ~Planner() = default;

  // A few small plans. The search compiles them to find the least memory that
  // the model can train in.
  virtual absl::StatusOr<std::vector<CandidatePlan>> Smallest(
      const PlanningProblem& problem) const = 0;

  // Its choice for a device arena of this size. It may give nothing if that
  // would not fit, or not take less than `seconds_to_beat`.
  virtual absl::StatusOr<std::optional<EvaluatedPlan>> Fastest(
      const PlanningProblem& problem, int64_t arena_bytes,
      double seconds_to_beat) const = 0;
};

// For the life of the process. Thread-safe.
absl::Status RegisterPlanner(const std::string& name,
                             std::unique_ptr<Planner> planner);
absl::StatusOr<const Planner*> FindPlanner(const std::string& name);

// How many plans are evaluated side by side. It does not follow the machine's
// cores, because every machine must come to the same plan.
inline constexpr size_t kParallelPlans = 2;

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLANNER_PLANNER_H_

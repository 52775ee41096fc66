#ifndef SHARDWRIGHT_PLANNER_CANDIDATES_H_
#define SHARDWRIGHT_PLANNER_CANDIDATES_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "shardwright/passes/decisions.h"
#include "shardwright/planner/constraints.h"
#include "shardwright/planner/evaluator.h"
#include "shardwright/planner/weight_prices.h"

namespace shardwright {

// A plan that has been estimated, and not yet compiled.
struct CandidatePlan {
  DecisionTable Table() const;

  // Candidates that differ only in their transfers share it.
  std::shared_ptr<const DecisionTable> decisions;
  TransferPolicy transfers;
  // Which path of upgrades it lies on, and which amount of overlap it has. The
  // estimate is wrong in much the same way about plans that share these.
  int path = 0;
  int overlap = 0;
  double estimated_seconds = 0;
  // The compiled plan needs at least this much time and device memory.
  double least_seconds = 0;
  int64_t least_bytes = 0;
  // Bytes of gradient accumulators in least_bytes. A step with one micro-batch
  // needs none.
  int64_t accumulator_bytes = 0;
};

struct CandidateSet {
  // Plans that overlap nothing, so as to be as small as possible. The first
  // offloads only what is pinned, and the last offloads the most.
  std::vector<CandidatePlan> smallest;
  // Plans that have some of the upgrades, those above among them.
  std::vector<CandidatePlan> partial;
  // Plans that have every upgrade, from the least overlap to the most.
  std::vector<CandidatePlan> complete;
};

// Samples the paths that GreedyUpgrades takes from three starts: stage 3 with
// full recomputation, or whatever `constraints` pin; the same with all that may
// be offloaded on the host; and, if the host cannot hold that, with the rest on
// disk. One more path starts from stage 0 with everything offloaded.
//
// The device's budget does not enter into it, so a larger budget chooses among
// the same plans and more.
absl::StatusOr<CandidateSet> ListCandidates(const PlanEvaluator& evaluator,
                                            WeightPrices& prices,
                                            const Constraints& constraints);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLANNER_CANDIDATES_H_

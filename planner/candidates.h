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

  // Candidates that differ only in their transfers and slices share it.
  std::shared_ptr<const DecisionTable> decisions;
  TransferPolicy transfers;
  int slices = 1;
  // Which path of upgrades it lies on, and which amount of overlap it has.
  // Plans
  // that share both differ from their estimates by about the same amount.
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

// The candidates that start from one ZeRO stage.
struct CandidateFamily {
  // Plans that have some of the upgrades.
  std::vector<CandidatePlan> partly_upgraded;
  // Plans that have every upgrade, from the least overlap to the most. They do
  // the least work, and take the most memory.
  std::vector<CandidatePlan> fully_upgraded;
};

struct CandidateSet {
  // Plans that overlap nothing, so as to be as small as possible. The first
  // offloads only what is pinned, and the last offloads the most.
  std::vector<CandidatePlan> smallest;
  // The first family starts from stage 3 or the pinned stage, and has the plans
  // above too. If the stage is free, a second starts from stage 0.
  std::vector<CandidateFamily> families;
  // Those of `smallest` and of the first family again, in slices of the
  // sequence. They are empty until AddSlicedCandidates fills them.
  std::vector<CandidatePlan> smallest_sliced;
  std::vector<CandidatePlan> sliced;
};

// How much of a CandidateSet is listed. The later includes the earlier.
enum class Listing : uint8_t {
  kNothing,
  // Only where each family starts and ends, with nothing offloaded that is not
  // pinned. It takes a fraction of the time.
  kEnds,
  kPaths,  // Everything.
};

// With kPaths, samples the paths that GreedyUpgrades takes from three starts:
// the family's stage with full recomputation, or whatever `constraints` pin;
// the same with all that may be offloaded on the host; and, if the host cannot
// hold that, with the rest on disk.
//
// The device's budget does not enter into it, so a larger budget chooses among
// the same plans and more.
absl::StatusOr<CandidateSet> ListCandidates(const PlanEvaluator& evaluator,
                                            WeightPrices& prices,
                                            const Constraints& constraints,
                                            Listing listing);

// Lists the plans that recompute a block in full a second time, in slices, if
// the micro-batch is long enough. Slicing saves only temporaries and costs only
// a little time, so the estimates and the lower bounds stay as they are.
void AddSlicedCandidates(const ModelProfile& profile, CandidateSet& set);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLANNER_CANDIDATES_H_

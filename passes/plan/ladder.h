#ifndef SHARDWRIGHT_PASSES_PLAN_LADDER_H_
#define SHARDWRIGHT_PASSES_PLAN_LADDER_H_

#include <cstdint>
#include <vector>

#include "shardwright/passes/decisions.h"
#include "shardwright/passes/plan/workbench.h"

namespace shardwright {

struct Rung {
  DecisionTable decisions;
  // The compiled plan can only need more than these, so they rule rungs out.
  int64_t least_bytes = 0;
  double least_seconds = 0;
};

struct Ladder {
  // From the least memory to the least time.
  std::vector<Rung> rungs;
  // How many of the first rungs overlap nothing, to be as small as can be.
  int floors = 0;
  // How many of the last have every upgrade, and differ only in their overlap.
  int tops = 0;
};

// Starts from stage 3 with full recomputation, or from what `constraints` pin,
// and makes one upgrade after another: keep a block's activations, keep a
// weight for the step, or defer a gradient's reduction. Each time it takes the
// one that saves the most time per byte. A few dozen points of that path are
// the rungs.
//
// No budget enters into it. So a larger budget chooses among the same plans and
// more, and is never slower.
Ladder BuildLadder(const Workbench& bench, const Constraints& constraints);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_PLAN_LADDER_H_

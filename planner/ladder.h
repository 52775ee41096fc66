#ifndef SHARDWRIGHT_PLANNER_LADDER_H_
#define SHARDWRIGHT_PLANNER_LADDER_H_

#include <cstdint>
#include <vector>

#include "shardwright/passes/decisions.h"
#include "shardwright/planner/limits.h"
#include "shardwright/planner/workbench.h"

namespace shardwright {

struct Rung {
  DecisionTable decisions;
  // The compiled plan can only need more than these, so they rule rungs out.
  int64_t least_bytes = 0;
  double least_seconds = 0;
  // Of least_bytes, what a step of one micro-batch could do without.
  int64_t accumulator_bytes = 0;
};

struct Ladder {
  // Those that overlap nothing, to be as small as can be. The first offloads
  // only what is pinned, and the last is of the last path.
  std::vector<Rung> floors;
  // From the most time to the least. The floors are among them.
  std::vector<Rung> rungs;
  // How many of the last have every upgrade, and differ only in their overlap.
  int tops = 0;
};

// Follows the upgrades from stage 3 with full recomputation, or from what
// `constraints` pin: as it is, from where all that may be is on the host, and
// if the host cannot hold that, from where host and disk are full. A few dozen
// points of each path are the rungs.
//
// The device's budget does not enter into it. So a larger one chooses among the
// same plans and more, and is never slower. Nor is a plan ever slower than one
// that may offload nothing.
Ladder BuildLadder(const Workbench& bench, const Constraints& constraints);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLANNER_LADDER_H_

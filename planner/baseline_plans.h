// How the two baselines fill in the decision table. The sizes are those that
// accelerate gives DeepSpeed for "auto".

#ifndef SHARDWRIGHT_PLANNER_BASELINE_PLANS_H_
#define SHARDWRIGHT_PLANNER_BASELINE_PLANS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/planner/workbench.h"

namespace shardwright {

// The tables with which a baseline needs the least memory.
absl::StatusOr<std::vector<DecisionTable>> SmallestBaselineTables(
    const Workbench& bench, const Constraints& constraints);

// What the baseline does with an arena of this size, or nothing if it does not
// fit. It recomputes, in full, only if it must, and offloads only if that is
// not enough. With no stage pinned, `eager` takes its fastest.
absl::StatusOr<std::optional<Trial>> PlanBaseline(
    const Workbench& bench, const Constraints& constraints,
    int64_t arena_bytes);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLANNER_BASELINE_PLANS_H_

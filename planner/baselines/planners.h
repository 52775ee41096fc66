#ifndef SHARDWRIGHT_PLANNER_BASELINES_PLANNERS_H_
#define SHARDWRIGHT_PLANNER_BASELINES_PLANNERS_H_

#include <cstdint>
#include <memory>

#include "shardwright/planner/planner.h"

namespace shardwright {

enum class BaselineKind : uint8_t { kEager, kDeepCompile };

// Fills in the decision table as DeepSpeed would, with the sizes that
// accelerate gives it for "auto". It recomputes, in full, only if it must, and
// offloads only if that is not enough. With no stage pinned, kEager takes its
// fastest.
std::unique_ptr<Planner> MakeBaselinePlanner(BaselineKind kind);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLANNER_BASELINES_PLANNERS_H_

// Explains why no plan fits a run's budgets, and which changes would make one
// fit.

#ifndef SHARDWRIGHT_ENGINE_REFUSAL_H_
#define SHARDWRIGHT_ENGINE_REFUSAL_H_

#include <cstdint>
#include <functional>

#include "absl/status/status.h"
#include "shardwright/engine/run_setup.h"
#include "shardwright/planner/evaluator.h"

namespace shardwright {

// `least` is the smallest plan, which is too large for one of the tiers, and
// `reserved_bytes` is what the driver takes on its mesh. Each change that the
// message suggests has passed `fits`.
absl::Status Refusal(const RunSetup& setup, const EvaluatedPlan& least,
                     int64_t reserved_bytes,
                     const std::function<bool(const RunSetup&)>& fits);

}  // namespace shardwright

#endif  // SHARDWRIGHT_ENGINE_REFUSAL_H_

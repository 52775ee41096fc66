// The processes of a job make these comparisons before step 1. Each comparison
// gives all of them the same refusal, which names the first difference.

#ifndef SHARDWRIGHT_ENGINE_AGREEMENT_H_
#define SHARDWRIGHT_ENGINE_AGREEMENT_H_

#include "absl/status/status.h"
#include "shardwright/comm/job.h"
#include "shardwright/engine/options.h"
#include "shardwright/engine/training_plan.h"

namespace shardwright {

// Compares the options, except those whose rows in engine/keys.cc let ranks
// differ.
absl::Status CompareOptions(Job& job, const EngineOptions& options);

// Compares the parameters, and then the collectives in launch order.
absl::Status ComparePlans(Job& job, const TrainingPlan& plan);

}  // namespace shardwright

#endif  // SHARDWRIGHT_ENGINE_AGREEMENT_H_

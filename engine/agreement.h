// What the processes of a job compare before step 1. Each is an exchange, and
// gives all of them the same refusal, which names the first difference.

#ifndef SHARDWRIGHT_ENGINE_AGREEMENT_H_
#define SHARDWRIGHT_ENGINE_AGREEMENT_H_

#include "absl/status/status.h"
#include "shardwright/comm/job.h"
#include "shardwright/engine/options.h"
#include "shardwright/engine/training_plan.h"

namespace shardwright {

// Those that shape the step or its result. Paths, the profile, the timeout and
// aids to debugging may differ.
absl::Status CompareOptions(Job& job, const EngineOptions& options);

// The parameters, and then the collectives in launch order.
absl::Status ComparePlans(Job& job, const TrainingPlan& plan);

}  // namespace shardwright

#endif  // SHARDWRIGHT_ENGINE_AGREEMENT_H_

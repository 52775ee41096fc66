#ifndef SHARDWRIGHT_APP_TRAINER_STEP_WORK_H_
#define SHARDWRIGHT_APP_TRAINER_STEP_WORK_H_

#include <cstdint>

#include "shardwright/app/trainer/step_record.h"
#include "shardwright/engine/summary.h"
#include "shardwright/nn/batch.h"

namespace shardwright::trainer {

// Counts the work in a language model's batch, whose rows have `length` tokens.
// The plan's figures are for rows that one sequence fills, and packed rows have
// padding and shorter sequences.
StepWork CountWork(const Batch& batch, int64_t length, const PlanSummary& plan);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_STEP_WORK_H_

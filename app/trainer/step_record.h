#ifndef SHARDWRIGHT_APP_TRAINER_STEP_RECORD_H_
#define SHARDWRIGHT_APP_TRAINER_STEP_RECORD_H_

#include <optional>

#include "shardwright/engine/engine.h"

namespace shardwright::trainer {

// What is reported of one step.
struct StepRecord {
  StepResult result;
  double seconds = 0;  // With reading the batch, and without validation.
  std::optional<double> validation_loss;
};

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_STEP_RECORD_H_

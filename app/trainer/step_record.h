#ifndef SHARDWRIGHT_APP_TRAINER_STEP_RECORD_H_
#define SHARDWRIGHT_APP_TRAINER_STEP_RECORD_H_

#include <optional>

#include "shardwright/engine/engine.h"

namespace shardwright::trainer {

// What is reported of one step.
struct StepRecord {
  StepResult result;
  // The time includes reading the batch, but not validation.
  double seconds = 0;
  std::optional<double> validation_loss;
};

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_STEP_RECORD_H_

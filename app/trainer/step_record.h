#ifndef SHARDWRIGHT_APP_TRAINER_STEP_RECORD_H_
#define SHARDWRIGHT_APP_TRAINER_STEP_RECORD_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "shardwright/engine/engine.h"

namespace shardwright::trainer {

// DPO's means over pairs.
struct Rewards {
  double margin = 0;
  double accuracy = 0;
};

struct ValidationLoss {
  double loss = 0;  // The mean over the targets of all sources.
  // Each source's name and loss, if the data has several.
  std::vector<std::pair<std::string, double>> sources;
  std::optional<Rewards> rewards;
};

// What a step's samples took, with masked tokens and without padding.
struct StepWork {
  int64_t tokens = 0;
  double flops = 0;
  int64_t targets = 0;
};

// What is reported of one step.
struct StepRecord {
  StepResult result;
  // The time includes reading the batch, but not validation.
  double seconds = 0;
  StepWork work;
  // These two count from the start of the run to the end of this step.
  int64_t total_tokens = 0;
  double epoch = 0;
  std::optional<ValidationLoss> validation;
  // Only step 1 has this, the loss of the weights that it started from.
  std::optional<ValidationLoss> initial_validation;
  // With these, `result.targets` counts pairs.
  std::optional<Rewards> rewards;
};

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_STEP_RECORD_H_

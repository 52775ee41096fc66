#ifndef SHARDWRIGHT_APP_TRAINER_RUN_H_
#define SHARDWRIGHT_APP_TRAINER_RUN_H_

#include <cstdint>
#include <optional>

#include "shardwright/app/config/config.h"
#include "shardwright/app/trainer/disk_space.h"
#include "shardwright/app/trainer/inputs.h"
#include "shardwright/app/trainer/reference_scores.h"
#include "shardwright/app/trainer/run_log.h"
#include "shardwright/app/trainer/validation_history.h"
#include "shardwright/data/sampler.h"
#include "shardwright/engine/engine.h"

namespace shardwright::trainer {

// A run whose inputs have all been checked.
struct Run {
  int64_t step() const { return engine.counts().steps; }

  const Config config;  // This is the resolved config.
  Inputs inputs;
  Engine engine;
  // This is the place in the data after the engine's last step.
  data::Position position;
  // The steps so far had this many tokens, targets or not.
  int64_t tokens = 0;
  ValidationHistory history;
  ReferenceScores reference;  // It is empty unless the objective is DPO.
  CheckpointSpace space;
  // It is true if the folder held a model when the run started.
  bool found_model = false;
  std::optional<RunLog> log;  // Only the leader has a log.
};

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_RUN_H_

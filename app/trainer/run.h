#ifndef SHARDWRIGHT_APP_TRAINER_RUN_H_
#define SHARDWRIGHT_APP_TRAINER_RUN_H_

#include <optional>

#include "shardwright/app/config/config.h"
#include "shardwright/app/trainer/disk_space.h"
#include "shardwright/app/trainer/inputs.h"
#include "shardwright/app/trainer/run_log.h"
#include "shardwright/data/sampler.h"
#include "shardwright/engine/engine.h"

namespace shardwright::trainer {

// A run whose inputs have all been checked.
struct Run {
  const Config config;  // This is the resolved config.
  Inputs inputs;
  Engine engine;
  data::Position position;  // In the data, after the engine's last step.
  CheckpointSpace space;
  bool found_model = false;   // In its folder, as it started.
  std::optional<RunLog> log;  // The leader's.
};

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_RUN_H_

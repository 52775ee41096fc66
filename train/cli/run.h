#ifndef SHARDWRIGHT_TRAIN_CLI_RUN_H_
#define SHARDWRIGHT_TRAIN_CLI_RUN_H_

#include <optional>

#include "shardwright/train/cli/disk_room.h"
#include "shardwright/train/cli/inputs.h"
#include "shardwright/train/cli/run_log.h"
#include "shardwright/train/config/config.h"
#include "shardwright/train/data/sampler.h"
#include "shardwright/train/engine/engine.h"

namespace shardwright::cli {

// A run whose inputs have all been checked.
struct Run {
  Config config;  // As the engine resolved it.
  Inputs inputs;
  Engine engine;
  data::Position position;  // In the data, after the engine's last step.
  CheckpointRoom room;
  bool found_model = false;   // In its folder, as it started.
  std::optional<RunLog> log;  // The leader's.
};

}  // namespace shardwright::cli

#endif  // SHARDWRIGHT_TRAIN_CLI_RUN_H_

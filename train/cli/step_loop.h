#ifndef SHARDWRIGHT_TRAIN_CLI_STEP_LOOP_H_
#define SHARDWRIGHT_TRAIN_CLI_STEP_LOOP_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "shardwright/train/cli/inputs.h"
#include "shardwright/train/cli/run_log.h"
#include "shardwright/train/data/sampler.h"
#include "shardwright/train/engine/engine.h"

namespace shardwright::cli {

// A run whose inputs have all been checked.
struct Run {
  Config config;  // As the engine resolved it.
  Inputs inputs;
  Engine engine;
  data::Position start;
  std::optional<RunLog> log;  // The leader's.
};

struct Outcome {
  // Only the leader knows of a step from before the checkpoint.
  std::optional<StepRecord> last;
  double seconds = 0;
};

// Steps, validates and saves, until `steps` or `stop_after`. After a stop
// signal to any process, all save the same step and return kCancelled.
absl::StatusOr<Outcome> TakeSteps(Run& run);

}  // namespace shardwright::cli

#endif  // SHARDWRIGHT_TRAIN_CLI_STEP_LOOP_H_

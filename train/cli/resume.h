// A run's checkpoints: what they hold beside the engine's state, and whether a
// command continues them.

#ifndef SHARDWRIGHT_TRAIN_CLI_RESUME_H_
#define SHARDWRIGHT_TRAIN_CLI_RESUME_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/train/checkpoint/saver.h"
#include "shardwright/train/checkpoint/series.h"
#include "shardwright/train/cli/inputs.h"
#include "shardwright/train/data/sampler.h"

namespace shardwright::cli {

// Where a run starts.
struct Origin {
  std::optional<Checkpoint> checkpoint;  // Empty for step 0.
  data::Position position;
  std::vector<CheckpointSeries::Damaged> damaged;  // Later than the checkpoint.
  std::vector<std::string> notes;                  // Of changed settings.

  int64_t step() const {
    return checkpoint ? checkpoint->manifest().counts.steps : 0;
  }
};

// Finds the newest whole checkpoint, and changes nothing. One of another model,
// optimizer or data is refused. With output.overwrite, that or any change to
// what is learned starts afresh instead.
absl::StatusOr<Origin> FindOrigin(const Config& config, const Inputs& inputs,
                                  Job& job);

// For the leader, once nothing can refuse the run. Sets damaged checkpoints
// aside, and removes those of a run that is being replaced, or beyond `keep`.
absl::Status ClearTheWay(const Config& config, const Origin& origin);

// `resolved` is the config as the engine resolved it.
CheckpointExtras ExtrasOf(const Config& resolved, const Inputs& inputs,
                          data::Position position);

}  // namespace shardwright::cli

#endif  // SHARDWRIGHT_TRAIN_CLI_RESUME_H_

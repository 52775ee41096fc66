#ifndef SHARDWRIGHT_APP_TRAINER_STEP_LOOP_H_
#define SHARDWRIGHT_APP_TRAINER_STEP_LOOP_H_

#include <optional>

#include "absl/status/statusor.h"
#include "shardwright/app/trainer/checkpointer.h"
#include "shardwright/app/trainer/run.h"

namespace shardwright::trainer {

struct Outcome {
  // Only the leader knows of a step from before the checkpoint.
  std::optional<StepRecord> last;
  double seconds = 0;
  // This is the loss of the final weights on one batch, if the run has ended
  // with no validation.
  std::optional<double> final_loss;
};

// Steps and validates until `steps`, `stop_after` or the end of
// evaluate.patience, saving on the way but not after the last step. After a
// stop signal to any process, all return kCancelled at the same step. They
// agree on an error in the data too.
absl::StatusOr<Outcome> TakeSteps(Run& run, Checkpointer& checkpointer);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_STEP_LOOP_H_

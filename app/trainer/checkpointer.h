#ifndef SHARDWRIGHT_APP_TRAINER_CHECKPOINTER_H_
#define SHARDWRIGHT_APP_TRAINER_CHECKPOINTER_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "shardwright/app/trainer/run.h"
#include "shardwright/engine/checkpoint/saver.h"

namespace shardwright::trainer {

// Decides when a run saves, and saves it. Every process makes the same calls.
//
// A save that checkpoint.every asks for by number ends the run if it fails. Any
// other of AfterStep and AtEnd only warns, since ending would lose more.
class Checkpointer {
 public:
  explicit Checkpointer(Run& run);

  // A resumed run calls it once its history has the checkpoint's own step.
  absl::Status AfterResuming();
  // Begins a save if one is due. Training goes on while it reaches the disk.
  absl::Status AfterStep();
  absl::Status AtEnd();

  // Returns once the state is durable, at path().
  absl::Status SaveNow();
  std::string path() const;

  // Saves what it can of a run that `cause` ends, and adds to `cause` where
  // that is. A diverged state is kept out of the series, so that it displaces
  // no good checkpoint and is never resumed.
  absl::Status SaveAfterFailure(const absl::Status& cause);

 private:
  using Clock = std::chrono::steady_clock;

  int64_t step() const { return run_.step(); }
  // Saves the weights alone, when the disk has no room for the whole state.
  absl::Status SaveWeightsAfterFailure(const absl::Status& cause);
  bool IsTime() const;
  // Whether checkpoint.best wants this step.
  bool IsBest() const;
  absl::Status Begin();
  absl::Status Finish();
  absl::Status WarnOnFailure(const absl::Status& status) const;

  Run& run_;
  Saver saver_;
  int64_t begun_;  // This is the step of the latest save that was begun.
  // This is the step of the latest save that is known to be whole.
  int64_t durable_;
  // The best checkpoint goes back to this one if a save fails.
  std::optional<ValidationHistory::Point> durable_best_;
  Clock::time_point saved_at_ = Clock::now();
  Clock::duration stall_{};  // The latest save held up training for this long.
};

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_CHECKPOINTER_H_

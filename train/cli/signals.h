// Stopping a run on SIGINT and SIGTERM.

#ifndef SHARDWRIGHT_TRAIN_CLI_SIGNALS_H_
#define SHARDWRIGHT_TRAIN_CLI_SIGNALS_H_

#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/comm/job.h"

namespace shardwright::cli {

// An exit status is this plus the signal's number.
inline constexpr int kSignalStatus = 128;

// After this, a first SIGINT or SIGTERM shows in StopSignal, and a second one
// exits at once, unless it comes within 0.1 s of the first.
void CatchStopSignals();

// The signal that has asked this process to stop, or 0.
int StopSignal();

// kCancelled, for ending with the exit status of a signal that this process or
// another has had.
absl::Status Stopped(int signal);

// What Stopped was last given, or 0.
int EndingSignal();

// kCancelled on every process, once any has had a stop signal.
absl::Status CheckStop(Job& job);

// The largest that any process passed, of a number below 128.
absl::StatusOr<int> Largest(Job& job, std::string_view purpose, int mine);

}  // namespace shardwright::cli

#endif  // SHARDWRIGHT_TRAIN_CLI_SIGNALS_H_

// Stopping on a signal: SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2 or SIGXCPU.

#ifndef SHARDWRIGHT_APP_TRAINER_SIGNALS_H_
#define SHARDWRIGHT_APP_TRAINER_SIGNALS_H_

#include "absl/status/status.h"
#include "shardwright/comm/job.h"

namespace shardwright::trainer {

// An exit status is this plus the signal's number.
inline constexpr int kSignalStatus = 128;

// After this, a stop signal exits at once, with a message. One that the process
// was started to ignore, as under `nohup`, stays ignored, but for SIGINT and
// SIGTERM.
// A later call takes the signals back from a library.
void CatchStopSignals();

// A command calls this once it has work to lose. After this, a stop signal only
// shows in StopSignal. A second SIGINT or SIGTERM still exits at once, unless
// it comes within 0.1 s of the first.
void DeferStopSignals();

// The signal that has asked this process to stop, or 0.
int StopSignal();

// Returns kCancelled, which ends the command with the exit status of a signal
// that this process or another has had.
absl::Status Stopped(int signal);

// Returns the signal that Stopped was last given, or 0.
int EndingSignal();

// Returns kCancelled on every process, once any has had a stop signal.
absl::Status CheckStop(Job& job);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_SIGNALS_H_

// How the process was started, where it writes, and how it ends.

#ifndef SHARDWRIGHT_TRAIN_CLI_PROCESS_H_
#define SHARDWRIGHT_TRAIN_CLI_PROCESS_H_

#include <string_view>

#include "absl/status/status.h"

namespace shardwright::cli {

// Refuses to be one of several processes of mpiexec, srun or torchrun, which
// would each train alone and write to the same folder.
absl::Status CheckLauncher();

// After this, a first SIGINT or SIGTERM shows in StopSignal, and a second one
// exits at once.
void CatchStopSignals();

// The signal that has asked this process to stop, or 0.
int StopSignal();

// kCancelled, for ending with the exit status of a signal that this process or
// another has had.
absl::Status Stopped(int signal);

// A result, to standard output.
absl::Status Print(std::string_view text);
// Lines to standard error.
void Warn(std::string_view message);
void Note(std::string_view message);

int ExitStatus(const absl::Status& status);

}  // namespace shardwright::cli

#endif  // SHARDWRIGHT_TRAIN_CLI_PROCESS_H_

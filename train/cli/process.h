// How the process was started, where it writes, and how it ends.

#ifndef SHARDWRIGHT_TRAIN_CLI_PROCESS_H_
#define SHARDWRIGHT_TRAIN_CLI_PROCESS_H_

#include <string_view>

#include "absl/status/status.h"

namespace shardwright::cli {

// Refuses to be one of several processes of mpiexec, srun or torchrun, which
// would each train alone and write to the same folder.
absl::Status CheckLauncher();

// After this, a first SIGINT or SIGTERM makes CheckStop fail, and a second one
// exits at once.
void CatchStopSignals();

// kCancelled once a signal has asked to stop.
absl::Status CheckStop();

// A result, to standard output.
absl::Status Print(std::string_view text);
// Lines to standard error.
void Warn(std::string_view message);
void Note(std::string_view message);

int ExitStatus(const absl::Status& status);

}  // namespace shardwright::cli

#endif  // SHARDWRIGHT_TRAIN_CLI_PROCESS_H_

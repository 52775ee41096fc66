#include "shardwright/train/cli/process.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <iostream>

#include "absl/strings/numbers.h"
#include "shardwright/base/status.h"

namespace shardwright::cli {
namespace {

constexpr int kSignalStatus = 128;

std::atomic<int> stop_signal = 0;
static_assert(std::atomic<int>::is_always_lock_free);
// Not stop_signal, or a launcher's late signal would pass for a second one.
int ending_signal = 0;

void OnStopSignal(int number) {
  if (stop_signal.exchange(number) != 0) _exit(kSignalStatus + number);
}

}  // namespace

absl::Status CheckLauncher() {
  // Not SLURM_NTASKS, which a batch script has even if it starts one process.
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE",
                           "SLURM_STEP_NUM_TASKS", "WORLD_SIZE"}) {
    const char* value = std::getenv(name);
    int processes = 0;
    if (value != nullptr && absl::SimpleAtoi(value, &processes) &&
        processes > 1) {
      return Invalid("a launcher started ", processes, " processes (", name,
                     " is set), and one process per rank is not available in "
                     "this version; start one process, with ranks=",
                     processes);
    }
  }
  return absl::OkStatus();
}

void CatchStopSignals() {
  struct sigaction action = {};
  action.sa_handler = OnStopSignal;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  // A limit on file size is then a failed write, which names its file.
  std::signal(SIGXFSZ, SIG_IGN);
}

int StopSignal() { return stop_signal; }

absl::Status Stopped(int signal) {
  ending_signal = signal;
  return absl::CancelledError(
      absl::StrCat("Stopped by ", signal == SIGINT ? "SIGINT" : "SIGTERM"));
}

absl::Status Print(std::string_view text) {
  if (std::cout << text << std::flush) return absl::OkStatus();
  return Internal("cannot write to standard output");
}

void Warn(std::string_view message) {
  std::cerr << "warning: " << message << '\n';
}

void Note(std::string_view message) {
  std::cerr << "note: " << message << '\n';
}

int ExitStatus(const absl::Status& status) {
  if (status.ok()) return 0;
  if (absl::IsCancelled(status) && ending_signal != 0) {
    return kSignalStatus + ending_signal;
  }
  return absl::IsInvalidArgument(status) || absl::IsResourceExhausted(status)
             ? 2
             : 1;
}

}  // namespace shardwright::cli

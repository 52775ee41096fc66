#include "shardwright/train/cli/signals.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <string>
#include <tuple>
#include <vector>

#include "shardwright/base/status.h"

namespace shardwright::cli {
namespace {

std::atomic<int> stop_signal = 0;
static_assert(std::atomic<int>::is_always_lock_free);
// Not stop_signal, or a launcher's late signal would pass for a second one.
int ending_signal = 0;

// One request can arrive twice: directly, and through a launcher or `timeout`.
constexpr std::chrono::milliseconds kEcho(100);
std::atomic<std::chrono::steady_clock::duration> first_signal_at;
static_assert(decltype(first_signal_at)::is_always_lock_free);

void OnStopSignal(int number) {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  std::chrono::steady_clock::duration first{};
  if (first_signal_at.compare_exchange_strong(first, now)) {
    stop_signal = number;
  } else if (now - first > kEcho) {
    constexpr std::string_view kLine = "Stopped at once by a second signal\n";
    std::ignore = write(STDERR_FILENO, kLine.data(), kLine.size());
    _exit(kSignalStatus + number);
  }
}

}  // namespace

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

int EndingSignal() { return ending_signal; }

absl::Status CheckStop(Job& job) {
  SW_ASSIGN_OR_RETURN(const int signal,
                      Largest(job, "checking for signals", StopSignal()));
  if (signal == 0) return absl::OkStatus();
  return Stopped(signal);
}

absl::StatusOr<int> Largest(Job& job, std::string_view purpose, int mine) {
  SW_ASSIGN_OR_RETURN(
      const std::vector<std::string> all,
      job.Exchange(purpose, std::string(1, static_cast<char>(mine))));
  return std::ranges::max(all).front();
}

}  // namespace shardwright::cli

#include "shardwright/app/trainer/signals.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <string_view>
#include <tuple>

#include "shardwright/app/trainer/process.h"
#include "shardwright/base/status.h"

namespace shardwright::trainer {
namespace {

struct SignalMessage {
  int number;
  std::string_view line;
};

// Schedulers send the last three ahead of a time limit.
constexpr auto kStopSignals =
    std::to_array<SignalMessage>({{SIGINT, "Stopped by SIGINT\n"},
                                  {SIGTERM, "Stopped by SIGTERM\n"},
                                  {SIGHUP, "Stopped by SIGHUP\n"},
                                  {SIGUSR1, "Stopped by SIGUSR1\n"},
                                  {SIGUSR2, "Stopped by SIGUSR2\n"},
                                  {SIGXCPU, "Stopped by SIGXCPU\n"}});

std::atomic<bool> defers_signals = false;
std::atomic<int> stop_signal = 0;
static_assert(std::atomic<int>::is_always_lock_free);
// This is kept apart from stop_signal, or a launcher's late signal would pass
// for a second one.
int ending_signal = 0;

// One request can arrive twice: directly, and through a launcher or `timeout`.
constexpr std::chrono::milliseconds kEcho(100);
std::atomic<std::chrono::steady_clock::duration> first_signal_at;
static_assert(decltype(first_signal_at)::is_always_lock_free);

std::string_view LineOf(int number) {
  return std::ranges::find(kStopSignals, number, &SignalMessage::number)->line;
}

// The others repeat by themselves, and never mean that a save should be cut
// short.
bool IsInsistent(int number) { return number == SIGINT || number == SIGTERM; }

[[noreturn]] void ExitOnSignal(int number, std::string_view line) {
  std::ignore = write(STDERR_FILENO, line.data(), line.size());
  _exit(kSignalStatus + number);
}

void OnStopSignal(int number) {
  if (!defers_signals) ExitOnSignal(number, LineOf(number));
  int none = 0;
  stop_signal.compare_exchange_strong(none, number);
  if (!IsInsistent(number)) return;
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  std::chrono::steady_clock::duration first{};
  if (!first_signal_at.compare_exchange_strong(first, now) &&
      now - first > kEcho) {
    ExitOnSignal(number, "Stopped at once by a second signal\n");
  }
}

}  // namespace

void CatchStopSignals() {
  struct sigaction action = {};
  action.sa_handler = OnStopSignal;
  action.sa_flags = SA_RESTART;
  static const sigset_t caught = [] {
    sigset_t numbers;
    sigemptyset(&numbers);
    for (const auto& [number, line] : kStopSignals) {
      struct sigaction before = {};
      sigaction(number, nullptr, &before);
      if (before.sa_handler != SIG_IGN || IsInsistent(number))
        sigaddset(&numbers, number);
    }
    return numbers;
  }();
  for (const auto& [number, line] : kStopSignals) {
    if (sigismember(&caught, number) == 1) {
      sigaction(number, &action, nullptr);
    } else {
      std::signal(number, SIG_IGN);
    }
  }
  // A limit on file size, or a closed pipe, is then only a write that fails.
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
}

void DeferStopSignals() { defers_signals = true; }

int StopSignal() { return stop_signal; }

absl::Status Stopped(int signal) {
  ending_signal = signal;
  const std::string_view line = LineOf(signal);
  return absl::CancelledError(line.substr(0, line.size() - 1));
}

int EndingSignal() { return ending_signal; }

absl::Status CheckStop(Job& job) {
  SW_ASSIGN_OR_RETURN(
      const int64_t signal,
      MaxOverProcesses(job, "checking for signals", StopSignal()));
  if (signal == 0) return absl::OkStatus();
  return Stopped(static_cast<int>(signal));
}

}  // namespace shardwright::trainer

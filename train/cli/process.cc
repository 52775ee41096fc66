#include "shardwright/train/cli/process.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <string>
#include <tuple>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/comm/launcher.h"
#include "shardwright/train/engine/join.h"

namespace shardwright::cli {
namespace {

constexpr int kSignalStatus = 128;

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

LaunchedJob* job = nullptr;

bool Reports() { return job == nullptr || job->leads(); }

int ExitStatus(const absl::Status& status) {
  if (status.ok()) return 0;
  if (absl::IsCancelled(status) && ending_signal != 0) {
    return kSignalStatus + ending_signal;
  }
  return absl::IsInvalidArgument(status) || absl::IsResourceExhausted(status)
             ? 2
             : 1;
}

// In one write, so that the lines of several processes do not mix.
void Report(const LaunchedJob::Ending& ending) {
  if (ending.exit_status == 0) return;
  std::cerr << absl::StrCat(ending.exit_status > kSignalStatus ? "" : "error: ",
                            ending.message, "\n");
}

}  // namespace

absl::StatusOr<Job*> JoinJob(const absl::StatusOr<Config>& config) {
  const absl::StatusOr<LaunchedJob*> joined =
      config.ok() ? JoinLaunch(config->engine, config->output.dir)
                  : JoinLaunch({}, /*folder=*/"");
  if (!joined.ok()) return config.ok() ? joined.status() : config.status();
  job = *joined;
  Job& all = job == nullptr ? Job::Alone() : *job;
  SW_RETURN_IF_ERROR(all.Agree("loading its config", config.status()));
  return &all;
}

absl::Status RequireOneProcess(std::string_view command) {
  SW_ASSIGN_OR_RETURN(const std::optional<Launcher> launcher, DetectLauncher());
  if (!launcher || (launcher->size <= 1 && launcher->rank == 0))
    return absl::OkStatus();
  return Invalid("`", command, "` is for one process, and ", launcher->name,
                 " started several; run it by itself");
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

absl::Status Print(std::string_view text) {
  if (!Reports() || std::cout << text << std::flush) return absl::OkStatus();
  return Internal("cannot write to standard output");
}

void Tell(std::string_view line) {
  if (Reports()) std::cerr << line << '\n';
}

void Warn(std::string_view message) {
  Tell(absl::StrCat("warning: ", message));
}

void Note(std::string_view message) { Tell(absl::StrCat("note: ", message)); }

int Finish(const absl::Status& status) {
  const LaunchedJob::Ending mine{ExitStatus(status),
                                 std::string(status.message())};
  if (job == nullptr) {
    Report(mine);
    return mine.exit_status;
  }
  // After a signal the others may still be saving.
  const absl::StatusOr<LaunchedJob::Ending> ending =
      job->End(mine, /*patient=*/absl::IsCancelled(status));
  if (!ending.ok()) {
    const absl::Status& cause = status.ok() ? ending.status() : status;
    Report({ExitStatus(cause), WithRank(job->process(), cause.message())});
    job->Kill(ExitStatus(cause));
  }
  if (job->leads()) Report(*ending);
  job->Leave();
  return ending->exit_status;
}

}  // namespace shardwright::cli

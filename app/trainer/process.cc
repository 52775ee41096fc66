#include "shardwright/app/trainer/process.h"

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "shardwright/app/trainer/signals.h"
#include "shardwright/base/status.h"
#include "shardwright/comm/launcher.h"
#include "shardwright/engine/join.h"

namespace shardwright::trainer {
namespace {

LaunchedJob* job = nullptr;

bool Reports() { return job == nullptr || job->leads(); }

int ExitStatus(const absl::Status& status) {
  if (status.ok()) return 0;
  if (absl::IsCancelled(status) && EndingSignal() != 0) {
    return kSignalStatus + EndingSignal();
  }
  return absl::IsInvalidArgument(status) || absl::IsResourceExhausted(status)
             ? 2
             : 1;
}

// The message is one write, so that the lines of several processes do not mix.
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

absl::StatusOr<int64_t> MaxOverProcesses(Job& job, std::string_view purpose,
                                         int64_t mine) {
  SW_ASSIGN_OR_RETURN(const std::vector<std::string> all,
                      job.Exchange(purpose, absl::StrCat(mine)));
  for (const std::string& text : all) {
    if (int64_t other = 0; absl::SimpleAtoi(text, &other)) {
      mine = std::max(mine, other);
    }
  }
  return mine;
}

absl::Status WaitWithAll(
    Job& job, std::string_view purpose,
    const std::function<bool(std::chrono::milliseconds)>& is_done) {
  for (int64_t busy = 1; busy != 0;) {
    const bool done = is_done(std::chrono::milliseconds(100));
    SW_ASSIGN_OR_RETURN(busy, MaxOverProcesses(job, purpose, done ? 0 : 1));
  }
  return absl::OkStatus();
}

absl::Status Print(std::string_view text) {
  if (!Reports() || std::cout << text << std::flush) return absl::OkStatus();
  return Internal("cannot write to standard output");
}

void PrintBestEffort(std::string_view text) { Print(text).IgnoreError(); }

void Log(std::string_view line) {
  std::cerr.clear();  // A disk that was full may have room again.
  if (Reports()) std::cerr << line << '\n';
}

void Warn(std::string_view message) { Log(absl::StrCat("warning: ", message)); }

void Note(std::string_view message) { Log(absl::StrCat("note: ", message)); }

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

}  // namespace shardwright::trainer

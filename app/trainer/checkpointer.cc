#include "shardwright/app/trainer/checkpointer.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/strings/strip.h"
#include "shardwright/app/trainer/model_export.h"
#include "shardwright/app/trainer/process.h"
#include "shardwright/app/trainer/resume.h"
#include "shardwright/app/trainer/run_folder.h"
#include "shardwright/app/trainer/steering.h"
#include "shardwright/base/status.h"

namespace shardwright::trainer {
namespace {

// Returns a sentence that names the best checkpoint, if it is an earlier one.
std::string PointToBest(const Run& run) {
  const int64_t best = run.history.kept_step().value_or(run.step());
  if (best == run.step()) return "";
  return absl::StrCat(
      " The best step is in ",
      CheckpointsOf(run.config.output.dir).PathOf(best).string(), ".");
}

}  // namespace

Checkpointer::Checkpointer(Run& run)
    : run_(run),
      begun_(step()),
      durable_(step()),
      durable_best_(run.history.kept) {}

absl::Status Checkpointer::AfterResuming() {
  std::optional<ValidationHistory::Point>& kept = run_.history.kept;
  if (kept) {
    const std::filesystem::path folder =
        CheckpointsOf(run_.config.output.dir).PathOf(kept->step);
    SW_ASSIGN_OR_RETURN(const int64_t is_gone,
                        MaxOverProcesses(run_.engine.job(), "resuming",
                                         IsCheckpoint(folder) ? 0 : 1));
    if (is_gone != 0) {
      Warn(absl::StrCat("the best checkpoint, ", folder.string(), ", is gone"));
      kept.reset();
    }
  }
  if (IsBest()) kept = run_.history.latest;
  durable_best_ = kept;
  return absl::OkStatus();
}

absl::Status Checkpointer::AfterStep() {
  Job& job = run_.engine.job();
  SW_ASSIGN_OR_RETURN(
      const int64_t failed,
      MaxOverProcesses(job, "ending a step", saver_.HasFailed() ? 1 : 0));
  if (failed != 0) SW_RETURN_IF_ERROR(WarnOnFailure(Finish()));
  SW_ASSIGN_OR_RETURN(
      const int64_t is_time,
      MaxOverProcesses(job, "looking at the time", IsTime() ? 1 : 0));
  const int64_t every = run_.config.checkpoint.every.value_or(0);
  if (is_time == 0 && !IsBest() && (every == 0 || step() % every != 0))
    return absl::OkStatus();
  const Clock::time_point start = Clock::now();
  SW_RETURN_IF_ERROR(WarnOnFailure(Finish()));
  const absl::Status status = Begin();
  saved_at_ = Clock::now();
  stall_ = saved_at_ - start;
  return WarnOnFailure(status);
}

absl::Status Checkpointer::AtEnd() {
  const Config& config = run_.config;
  const bool is_wanted = config.checkpoint.every != 0 ||
                         config.checkpoint.minutes || config.checkpoint.best ||
                         StopsEarly(run_);
  const bool saves =
      config.stop_after == step() || (run_.space.holds_one && is_wanted);
  return WarnOnFailure(saves ? SaveNow() : Finish());
}

absl::Status Checkpointer::SaveNow() {
  // An earlier save's failure does not matter if this one works.
  Finish().IgnoreError();
  if (durable_ == step()) return absl::OkStatus();
  SW_RETURN_IF_ERROR(Begin());
  return Finish();
}

std::string Checkpointer::path() const {
  return CheckpointsOf(run_.config.output.dir).PathOf(step());
}

absl::Status Checkpointer::SaveAfterFailure(const absl::Status& cause) {
  const bool is_stop = absl::IsCancelled(cause);
  const bool diverged = absl::IsAborted(cause);
  const int64_t progress = diverged ? run_.engine.counts().updates : step();
  if (progress == 0 || !run_.engine.is_whole()) return cause;
  const std::string folder = path() + (diverged ? ".diverged" : "");
  if (diverged) Finish().IgnoreError();
  const absl::Status saved =
      diverged
          ? SaveCheckpoint(run_.engine, folder, ExtrasOf(run_), kNoCallSite)
          : SaveNow();
  if (!saved.ok()) return SaveWeightsAfterFailure(is_stop ? saved : cause);
  const std::string_view message = absl::StripSuffix(cause.message(), ".");
  return {cause.code(),
          is_stop
              ? absl::StrCat(message, " after step ", step(),
                             ". The same command resumes from ", folder, ".")
              : absl::StrCat(message, ". Step ", step(), " is saved in ",
                             folder, ".", PointToBest(run_))};
}

absl::Status Checkpointer::SaveWeightsAfterFailure(const absl::Status& cause) {
  const std::optional<DType> type = ExportTypeOf(run_.config);
  const std::filesystem::path folder = ModelFolder(run_.config) +=
      absl::StrCat("-step-", step());
  // A run that saves as it goes has a recent checkpoint.
  if (!type || (durable_ > 0 && run_.space.replaces) ||
      !ExportEngine(run_.engine, run_.inputs.source, folder, *type).ok()) {
    return cause;
  }
  return {cause.code(), absl::StrCat(absl::StripSuffix(cause.message(), "."),
                                     ". The weights of step ", step(),
                                     " are in ", folder.string(), ".")};
}

bool Checkpointer::IsTime() const {
  using Minutes = std::chrono::duration<double, std::ratio<60>>;
  constexpr Minutes kUsual(10);
  constexpr double kMostStalled = 0.02;
  const Config::Checkpoint& asked = run_.config.checkpoint;
  const StepCounts& counts = run_.engine.counts();
  // Without a loss scale to lower, a skipped step may be the start of a
  // divergence, which must not displace the good checkpoints.
  if ((asked.every && !asked.minutes) || !run_.space.replaces ||
      (counts.skipped_in_a_row > 0 && !counts.loss_scale)) {
    return false;
  }
  const Minutes interval =
      asked.minutes ? Minutes(*asked.minutes)
                    : std::max<Minutes>(kUsual, stall_ / kMostStalled);
  return Clock::now() - saved_at_ >= interval;
}

bool Checkpointer::IsBest() const {
  return run_.config.checkpoint.best && run_.history.BeatsKept(step());
}

absl::Status Checkpointer::Begin() {
  if (run_.log) run_.log->Sync();
  ValidationHistory& history = run_.history;
  if (IsBest()) history.kept = history.latest;
  CheckpointExtras extras = ExtrasOf(run_);
  extras.on_commit = [series = CheckpointsOf(run_.config.output.dir),
                      keep = run_.space.keep, best = history.kept_step()] {
    return series.Prune(keep, best);
  };
  const absl::Status status =
      saver_.Begin(run_.engine, path(), std::move(extras));
  if (status.ok()) {
    begun_ = step();
  } else {
    history.kept = durable_best_;
  }
  return status;
}

absl::Status Checkpointer::Finish() {
  const absl::Status status = saver_.Finish();
  if (status.ok()) {
    durable_ = begun_;
    durable_best_ = run_.history.kept;
  } else {
    begun_ = durable_;
    run_.history.kept = durable_best_;
  }
  return status;
}

absl::Status Checkpointer::WarnOnFailure(const absl::Status& status) const {
  if (status.ok() || run_.config.checkpoint.every > 0 ||
      !(absl::IsInternal(status) || absl::IsInvalidArgument(status))) {
    return status;
  }
  Warn(absl::StrCat("a checkpoint was not saved, and the run goes on: ",
                    status.message()));
  return absl::OkStatus();
}

}  // namespace shardwright::trainer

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
#include "shardwright/base/status.h"

namespace shardwright::trainer {

Checkpointer::Checkpointer(Run& run)
    : run_(run), begun_(step()), durable_(step()) {}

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
  if (is_time == 0 && (every == 0 || step() % every != 0))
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
  const bool saves = config.stop_after == step() ||
                     (run_.space.holds_one && (config.checkpoint.every != 0 ||
                                               config.checkpoint.minutes));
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
                             folder, ".")};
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

absl::Status Checkpointer::Begin() {
  if (run_.log) run_.log->Sync();
  CheckpointExtras extras = ExtrasOf(run_);
  extras.on_commit = [series = CheckpointsOf(run_.config.output.dir),
                      keep = run_.space.keep] { return series.Prune(keep); };
  SW_RETURN_IF_ERROR(saver_.Begin(run_.engine, path(), std::move(extras)));
  begun_ = step();
  return absl::OkStatus();
}

absl::Status Checkpointer::Finish() {
  const absl::Status status = saver_.Finish();
  if (status.ok()) durable_ = begun_;
  begun_ = durable_;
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

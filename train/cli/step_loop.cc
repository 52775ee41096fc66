#include "shardwright/train/cli/step_loop.h"

#include <algorithm>
#include <chrono>
#include <iostream>
#include <string>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/train/cli/evaluation.h"
#include "shardwright/train/cli/process.h"
#include "shardwright/train/cli/progress.h"
#include "shardwright/train/cli/resume.h"
#include "shardwright/train/cli/run_folder.h"
#include "shardwright/train/cli/signals.h"
#include "shardwright/train/data/loader.h"

namespace shardwright::cli {
namespace {

using Clock = std::chrono::steady_clock;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

class StepLoop {
 public:
  explicit StepLoop(Run& run)
      : run_(run),
        config_(run.config),
        job_(run.engine.job()),
        saved_(step()),
        loader_(run.inputs.datasets.train,
                SamplerOf(config_, run.inputs.datasets.train), run.start),
        progress_(std::cerr, TerminalColumns(), config_.engine.steps, step(),
                  run.engine.PeakFlops()) {}

  absl::StatusOr<Outcome> Go() {
    absl::Status status = Steps();
    if (absl::IsCancelled(status) && step() > 0) {
      SW_RETURN_IF_ERROR(Save());
      SW_RETURN_IF_ERROR(saver_.Finish());
      return absl::CancelledError(absl::StrCat(
          status.message(), " after step ", step(),
          ". The same command resumes from ",
          CheckpointsOf(config_.output.dir).PathOf(step()).string(), "."));
    }
    SW_RETURN_IF_ERROR(status);
    SW_RETURN_IF_ERROR(saver_.Finish());
    return Outcome{last_, SecondsSince(start_)};
  }

 private:
  int64_t step() const { return run_.engine.counts().steps; }

  // Every so many steps, and at the end.
  bool IsDue(int64_t every) const {
    return step() == config_.engine.steps || (every > 0 && step() % every == 0);
  }
  bool Validates() const {
    return run_.inputs.datasets.validation && IsDue(config_.evaluate_every);
  }
  bool Saves() const {
    const int64_t every = config_.checkpoint.every;
    return step() == config_.stop_after || (every > 0 && IsDue(every));
  }

  absl::Status Steps() {
    if (step() > 0) SW_RETURN_IF_ERROR(CatchUp());
    const int64_t end =
        std::min(config_.engine.steps,
                 config_.stop_after.value_or(config_.engine.steps));
    for (const int64_t traced : config_.trace_steps) {
      if (step() >= end || (traced > step() && traced <= end)) continue;
      Warn(absl::StrCat("trace.steps has ", traced,
                        ", and this command takes only steps ", step() + 1,
                        " to ", end));
    }
    while (step() < end) {
      SW_RETURN_IF_ERROR(CheckStop(job_));
      SW_ASSIGN_OR_RETURN(
          const int failed,
          Largest(job_, "starting a step", saver_.HasFailed() ? 1 : 0));
      if (failed != 0) SW_RETURN_IF_ERROR(saver_.Finish());
      SW_RETURN_IF_ERROR(Step());
      if (Saves()) SW_RETURN_IF_ERROR(Save());
    }
    return absl::OkStatus();
  }

  // A signal may have cut short the validation of the checkpoint's step.
  absl::Status CatchUp() {
    if (run_.log) last_ = run_.log->resumed();
    const bool lacks = last_ && Validates() && !last_->validation_loss;
    SW_ASSIGN_OR_RETURN(const int due,
                        Largest(job_, "resuming", lacks ? 1 : 0));
    if (due == 0) return absl::OkStatus();
    SW_ASSIGN_OR_RETURN(const double loss, Validate());
    if (!run_.log || !last_) return absl::OkStatus();
    last_->validation_loss = loss;
    return run_.log->AddValidation(loss);
  }

  absl::Status Step() {
    const Clock::time_point start = Clock::now();
    SW_ASSIGN_OR_RETURN(const Batch batch, loader_.Next());
    const bool traces =
        run_.log && std::ranges::count(config_.trace_steps, step() + 1) > 0;
    Timeline timeline;
    SW_ASSIGN_OR_RETURN(const StepResult result,
                        traces ? run_.engine.Step(batch, timeline, kNoCallSite)
                               : run_.engine.Step(batch, kNoCallSite));
    StepRecord& record = last_.emplace(result, SecondsSince(start));

    // The step is logged even if it is the one that ends the run.
    absl::Status status = run_.engine.CheckProgress();
    if (status.ok() && Validates()) {
      const absl::StatusOr<double> loss = Validate();
      if (loss.ok()) record.validation_loss = *loss;
      status = loss.status();
    }
    if (run_.log) {
      progress_.Update(record, SecondsSince(start_));
      SW_RETURN_IF_ERROR(run_.log->Append(record));
    }
    if (traces) SW_RETURN_IF_ERROR(run_.log->WriteTrace(step(), timeline));
    return status;
  }

  // The mean loss over every target of the validation data.
  absl::StatusOr<double> Validate() {
    const std::optional<data::Dataset>& dataset =
        run_.inputs.datasets.validation;
    if (!dataset) return Internal("there is no validation data");
    SW_ASSIGN_OR_RETURN(const Score score,
                        ScoreDataset(run_.engine, *dataset, &progress_));
    return score.loss;
  }

  absl::Status Save() {
    if (std::exchange(saved_, step()) == step()) return absl::OkStatus();
    if (run_.log) SW_RETURN_IF_ERROR(run_.log->Sync());
    return saver_.Begin(run_.engine,
                        CheckpointsOf(config_.output.dir).PathOf(step()),
                        ExtrasOf(config_, run_.inputs, loader_.position()));
  }

  Run& run_;
  const Config& config_;
  Job& job_;
  int64_t saved_;  // The step of the latest checkpoint.
  data::Loader loader_;
  Saver saver_;
  Progress progress_;
  Clock::time_point start_ = Clock::now();
  std::optional<StepRecord> last_;
};

}  // namespace

absl::StatusOr<Outcome> TakeSteps(Run& run) { return StepLoop(run).Go(); }

}  // namespace shardwright::cli

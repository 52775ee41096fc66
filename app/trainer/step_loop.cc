#include "shardwright/app/trainer/step_loop.h"

#include <algorithm>
#include <chrono>
#include <iostream>
#include <string>
#include <utility>

#include "shardwright/app/trainer/evaluation.h"
#include "shardwright/app/trainer/process.h"
#include "shardwright/app/trainer/progress.h"
#include "shardwright/app/trainer/signals.h"
#include "shardwright/base/status.h"
#include "shardwright/data/loader.h"

namespace shardwright::trainer {
namespace {

using Clock = std::chrono::steady_clock;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

class StepLoop {
 public:
  StepLoop(Run& run, Checkpointer& checkpointer)
      : run_(run),
        config_(run.config),
        job_(run.engine.job()),
        checkpointer_(checkpointer),
        loader_(run.inputs.datasets.train,
                SamplerOf(config_, run.inputs.datasets.train), run.position),
        progress_(std::cerr, TerminalColumns(), config_.engine.steps, step(),
                  run.engine.PeakFlops()) {}

  absl::StatusOr<Outcome> Train() {
    SW_RETURN_IF_ERROR(Steps());
    Outcome outcome{last_, SecondsSince(start_)};
    // No step has used the weights of the last update.
    if (step() == config_.engine.steps && !run_.inputs.datasets.validation) {
      if (batch_.empty()) SW_RETURN_IF_ERROR(ReadBatch());
      SW_ASSIGN_OR_RETURN(const Evaluation last,
                          run_.engine.Evaluate(batch_, kNoCallSite));
      outcome.final_loss = last.loss;
    }
    return outcome;
  }

 private:
  int64_t step() const { return run_.engine.counts().steps; }

  bool Validates() const {
    const int64_t every = config_.evaluate_every;
    return run_.inputs.datasets.validation &&
           (step() == config_.engine.steps ||
            (every > 0 && step() % every == 0));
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
      SW_RETURN_IF_ERROR(Step());
      if (step() < end) SW_RETURN_IF_ERROR(checkpointer_.AfterStep());
    }
    return absl::OkStatus();
  }

  // A signal may have cut short the validation of the checkpoint's step.
  absl::Status CatchUp() {
    if (run_.log) last_ = run_.log->resumed();
    const bool lacks = last_ && Validates() && !last_->validation_loss;
    SW_ASSIGN_OR_RETURN(const int64_t due,
                        MaxOverProcesses(job_, "resuming", lacks ? 1 : 0));
    if (due == 0) return absl::OkStatus();
    SW_ASSIGN_OR_RETURN(const double loss, Validate());
    if (!run_.log || !last_) return absl::OkStatus();
    last_->validation_loss = loss;
    run_.log->AddValidation(loss);
    return absl::OkStatus();
  }

  absl::Status ReadBatch() {
    absl::StatusOr<Batch> batch = loader_.Next();
    SW_RETURN_IF_ERROR(job_.Agree("reading a batch", batch.status()));
    batch_ = *std::move(batch);
    return absl::OkStatus();
  }

  absl::Status Step() {
    const Clock::time_point start = Clock::now();
    SW_RETURN_IF_ERROR(ReadBatch());
    const bool traces =
        run_.log && std::ranges::count(config_.trace_steps, step() + 1) > 0;
    Timeline timeline;
    SW_ASSIGN_OR_RETURN(const StepResult result,
                        traces ? run_.engine.Step(batch_, timeline, kNoCallSite)
                               : run_.engine.Step(batch_, kNoCallSite));
    run_.position = loader_.position();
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
      run_.log->Append(record);
    }
    if (traces) run_.log->WriteTrace(step(), timeline);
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

  Run& run_;
  const Config& config_;
  Job& job_;
  Checkpointer& checkpointer_;
  data::Loader loader_;
  Batch batch_;
  Progress progress_;
  Clock::time_point start_ = Clock::now();
  std::optional<StepRecord> last_;
};

}  // namespace

absl::StatusOr<Outcome> TakeSteps(Run& run, Checkpointer& checkpointer) {
  return StepLoop(run, checkpointer).Train();
}

}  // namespace shardwright::trainer

#include "shardwright/app/trainer/step_loop.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iostream>
#include <string>
#include <utility>

#include "shardwright/app/trainer/evaluation.h"
#include "shardwright/app/trainer/process.h"
#include "shardwright/app/trainer/progress.h"
#include "shardwright/app/trainer/resume.h"
#include "shardwright/app/trainer/signals.h"
#include "shardwright/app/trainer/steering.h"
#include "shardwright/app/trainer/step_work.h"
#include "shardwright/base/status.h"
#include "shardwright/data/loader.h"
#include "shardwright/nn/preferences.h"

namespace shardwright::trainer {
namespace {

using Clock = std::chrono::steady_clock;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

std::optional<Rewards> RewardsOf(const StepResult& result) {
  const auto margin = result.metrics.find(nn::Dpo::kRewardMargin);
  if (margin == result.metrics.end()) return std::nullopt;
  // The accuracy is a whole number of pairs, but for the rounding of its sum.
  const auto pairs = static_cast<double>(std::max<int64_t>(1, result.targets));
  const double share = result.metrics.at(std::string(nn::Dpo::kRewardAccuracy));
  return Rewards{margin->second, std::round(share * pairs) / pairs};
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
  int64_t step() const { return run_.step(); }

  absl::Status Steps() {
    SW_RETURN_IF_ERROR(step() == 0 ? ValidateInitialWeights() : CatchUp());
    const int64_t end =
        std::min(config_.engine.steps,
                 config_.stop_after.value_or(config_.engine.steps));
    for (const int64_t traced : config_.trace_steps) {
      if (step() >= end || (traced > step() && traced <= end)) continue;
      Warn(absl::StrCat("trace.steps has ", traced,
                        ", and this command takes only steps ", step() + 1,
                        " to ", end));
    }
    const auto goes_on = [&] { return step() < end && !StopsEarly(run_); };
    first_step_at_ = Clock::now();
    while (goes_on()) {
      SW_RETURN_IF_ERROR(CheckStop(job_));
      SW_RETURN_IF_ERROR(Step());
      if (goes_on()) SW_RETURN_IF_ERROR(checkpointer_.AfterStep());
    }
    return absl::OkStatus();
  }

  absl::Status ValidateInitialWeights() {
    if (!run_.inputs.datasets.validation) return absl::OkStatus();
    SW_ASSIGN_OR_RETURN(const ValidationLoss validation, Validate());
    if (run_.log) progress_.ShowValidation(0, validation);
    initial_validation_ = validation;
    return absl::OkStatus();
  }

  // A signal may have cut short the validation of the checkpoint's step.
  absl::Status CatchUp() {
    if (run_.log) last_ = run_.log->resumed();
    const bool log_lacks = last_ && !last_->validation;
    const bool lacks =
        IsValidationDue(run_) && (log_lacks || !run_.history.Has(step()));
    SW_ASSIGN_OR_RETURN(const int64_t due,
                        MaxOverProcesses(job_, "resuming", lacks ? 1 : 0));
    if (due != 0) {
      SW_ASSIGN_OR_RETURN(const ValidationLoss validation, Validate());
      if (last_) last_->validation = validation;
      if (run_.log && log_lacks) run_.log->AddValidation(validation);
    }
    return checkpointer_.AfterResuming();
  }

  absl::Status ReadBatch() {
    absl::StatusOr<Batch> batch = loader_.Next();
    SW_RETURN_IF_ERROR(job_.Agree("reading a batch", batch.status()));
    batch_ = *std::move(batch);
    return run_.reference.Complete(batch_);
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
    StepRecord& record = last_.emplace(result, SecondsSince(start));
    Advance(record);
    record.rewards = RewardsOf(result);
    record.initial_validation = std::exchange(initial_validation_, {});

    // The step is logged even if it is the one that ends the run.
    absl::Status status = run_.engine.CheckProgress();
    if (status.ok() && IsValidationDue(run_)) {
      const absl::StatusOr<ValidationLoss> validation = Validate();
      if (validation.ok()) record.validation = *validation;
      status = validation.status();
    }
    if (run_.log) {
      progress_.Update(record, SecondsSince(first_step_at_));
      run_.log->Append(record);
    }
    if (traces) run_.log->WriteTrace(step(), timeline);
    return status;
  }

  // Moves the run past the batch that the step has taken.
  void Advance(StepRecord& record) {
    const data::Dataset& train = run_.inputs.datasets.train;
    record.work =
        CountWork(batch_, train.sequence_length(), run_.engine.plan());
    run_.position = loader_.position();
    run_.tokens += record.work.tokens;
    record.total_tokens = run_.tokens;
    record.epoch = EpochsAt(run_.position, train);
  }

  // Scores the validation data, and adds the loss to the run's history.
  absl::StatusOr<ValidationLoss> Validate() {
    const data::Datasets& datasets = run_.inputs.datasets;
    if (!datasets.validation) return Internal("there is no validation data");
    SW_ASSIGN_OR_RETURN(
        const Scores scores,
        ScoreData(run_.engine, *datasets.validation,
                  datasets.validation_sources, run_.reference, &progress_));
    ValidationLoss validation{.loss = scores.whole.loss,
                              .rewards = scores.whole.rewards};
    for (size_t i = 0; i < scores.parts.size(); ++i) {
      validation.sources.emplace_back(datasets.validation_sources[i].name,
                                      scores.parts[i].loss);
    }
    run_.history.Add(step(), validation.loss);
    return validation;
  }

  Run& run_;
  const Config& config_;
  Job& job_;
  Checkpointer& checkpointer_;
  data::Loader loader_;
  Batch batch_;
  Progress progress_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point first_step_at_;
  std::optional<StepRecord> last_;
  // It waits here for the record of step 1.
  std::optional<ValidationLoss> initial_validation_;
};

}  // namespace

absl::StatusOr<Outcome> TakeSteps(Run& run, Checkpointer& checkpointer) {
  return StepLoop(run, checkpointer).Train();
}

}  // namespace shardwright::trainer

#include "shardwright/app/trainer/steering.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "shardwright/app/trainer/process.h"
#include "shardwright/base/integer.h"
#include "shardwright/base/text.h"

namespace shardwright::trainer {
namespace {

bool Steers(const Config& config) {
  return config.checkpoint.best || config.evaluate_patience;
}

// Returns the steps between validations, or 0 for none before the last step.
int64_t ValidationInterval(const Run& run) {
  constexpr int64_t kLeastValidations = 10;
  const Config& config = run.config;
  if (config.evaluate_every > 0 || !Steers(config)) {
    return config.evaluate_every;
  }
  const int64_t epoch =
      SamplerOf(config, run.inputs.datasets.train).StepsPerEpoch();
  return std::clamp<int64_t>(config.engine.steps / kLeastValidations, 1, epoch);
}

}  // namespace

bool IsValidationDue(const Run& run) {
  const int64_t every = ValidationInterval(run);
  return run.inputs.datasets.validation &&
         (run.step() == run.config.engine.steps ||
          (every > 0 && run.step() % every == 0));
}

bool StopsEarly(const Run& run) {
  const std::optional<int64_t> patience = run.config.evaluate_patience;
  return patience && run.step() < run.config.engine.steps &&
         run.history.Has(run.step()) && run.history.without_gain >= *patience;
}

bool IsOver(const Run& run) {
  return run.step() == run.config.engine.steps || StopsEarly(run);
}

int64_t StepToExport(const Run& run) {
  if (!run.config.checkpoint.best || run.history.BeatsKept(run.step())) {
    return run.step();
  }
  return run.history.kept_step().value_or(run.step());
}

void LogSteering(const Run& run) {
  const Config& config = run.config;
  if (!Steers(config)) return;
  const int64_t every = ValidationInterval(run);
  if (config.evaluate_every == 0) {
    Log(absl::StrCat("Validating every ", Plural(every, "step"),
                     ", as evaluate.every is not set"));
  }
  const int64_t validations = CeilDiv(config.engine.steps, every);
  if (run.step() == 0 && config.evaluate_patience >= validations) {
    Warn(absl::StrCat("evaluate.patience has no effect, as the run has only ",
                      Plural(validations, "validation"),
                      " after a step; lower it, or evaluate.every"));
  }
}

std::string ReportSteering(const Run& run, int64_t exported) {
  const ValidationHistory& history = run.history;
  if (!Steers(run.config) || !history.best) return "";
  const auto [best_step, best_loss] = *history.best;
  if (history.initial && best_loss >= history.initial->loss) {
    Warn(absl::StrFormat(
        "no step lowered the validation loss from the %.4f before step 1, so "
        "the initial weights are better on that data; try a lower "
        "optimizer.lr",
        history.initial->loss));
  }
  std::string text;
  if (StopsEarly(run)) {
    absl::StrAppend(&text, "Stopped early, after step ", run.step(), " of ",
                    run.config.engine.steps, ": ",
                    Plural(history.without_gain, "validation"),
                    " with no gain. A larger evaluate.patience goes on.\n");
  }
  absl::StrAppendFormat(&text, "Best step: %d, validation loss %.4f\n",
                        best_step, best_loss);
  if (exported != best_step) {
    absl::StrAppend(&text, "The weights are those of step ", exported,
                    run.config.checkpoint.best
                        ? ", as there is no checkpoint of the best.\n"
                        : ", as checkpoint.best is not set.\n");
  }
  return text;
}

}  // namespace shardwright::trainer

#include "shardwright/app/trainer/completion.h"

#include <cmath>
#include <filesystem>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/strings/str_format.h"
#include "shardwright/app/config/compare.h"
#include "shardwright/app/trainer/checkpointer.h"
#include "shardwright/app/trainer/model_export.h"
#include "shardwright/app/trainer/process.h"
#include "shardwright/app/trainer/progress.h"
#include "shardwright/app/trainer/run_folder.h"
#include "shardwright/app/trainer/sample.h"
#include "shardwright/app/trainer/steering.h"
#include "shardwright/app/trainer/step_loop.h"
#include "shardwright/base/status.h"

namespace shardwright::trainer {
namespace {

std::string DescribeCounts(const StepCounts& counts, int64_t resumed,
                           const Outcome& outcome) {
  const int64_t taken = counts.steps - resumed;
  std::string text = absl::StrFormat(
      "Trained %d%s step%s in %s", taken, resumed > 0 ? " more" : "",
      taken == 1 ? "" : "s", FormatDuration(outcome.seconds));
  if (outcome.last) {
    absl::StrAppendFormat(&text, ": loss %.4f", outcome.last->result.loss);
  }
  if (outcome.last && outcome.last->validation) {
    absl::StrAppendFormat(&text, ", validation loss %.4f",
                          outcome.last->validation->loss);
  }
  if (counts.steps > counts.updates) {
    absl::StrAppendFormat(&text, ", %d skipped", counts.steps - counts.updates);
  }
  return text + "\n";
}

// Returns the reason to distrust the final weights, or "".
std::string_view SignOfDivergence(const Run& run, const Outcome& outcome) {
  const StepCounts& counts = run.engine.counts();
  // A dynamic scale overflows now and then by design, but leaves the loss
  // finite.
  const bool is_probing =
      counts.loss_scale &&
      (!outcome.last || std::isfinite(outcome.last->result.loss));
  if (counts.skipped_in_a_row > 0 && !is_probing) {
    return "the last step's gradient is not finite";
  }
  if (outcome.last && outcome.last->validation &&
      !std::isfinite(outcome.last->validation->loss)) {
    return "the final validation loss is not finite";
  }
  if (!std::isfinite(outcome.final_loss.value_or(0))) {
    return "the loss of the final weights is not finite";
  }
  return "";
}

// Returns the step whose weights it wrote, or would have.
absl::StatusOr<int64_t> WriteModel(Run& run) {
  const int64_t step = StepToExport(run);
  const std::optional<DType> type = ExportTypeOf(run.config);
  if (!type) return step;
  const std::filesystem::path folder = ModelFolder(run.config);
  Job& job = run.engine.job();
  SW_RETURN_IF_ERROR(job.Agree(
      "ending", job.leads() && !run.config.output.overwrite
                    ? BackUpEditedFiles(run.inputs.source, *type, folder)
                    : absl::OkStatus()));
  if (step != run.step()) {
    const absl::StatusOr<Checkpoint> best = Checkpoint::Open(
        CheckpointsOf(run.config.output.dir).PathOf(step), job);
    if (best.ok()) {
      SW_RETURN_IF_ERROR(
          ExportSaved(*best, job, run.inputs.source, folder, *type));
      return step;
    }
    // Running the command again may cure any other failure.
    if (!absl::IsDataLoss(best.status())) return best.status();
    Warn(absl::StrCat("the best checkpoint is damaged: ",
                      best.status().message()));
  }
  SW_RETURN_IF_ERROR(
      ExportEngine(run.engine, run.inputs.source, folder, *type));
  return run.step();
}

absl::Status ShowSample(Run& run) {
  const Config& config = run.config;
  if (!config.sample.prompt || !Exports(config)) return absl::OkStatus();
  if (run.engine.job().processes() > 1) {
    Note(
        "sample.prompt has no effect under a launcher; use `shardwright "
        "sample`");
    return absl::OkStatus();
  }
  {
    const Engine released = std::move(run.engine);
  }  // Its memory is needed.
  const bool chat = config.data.has_chats;
  PrintBestEffort(chat
                      ? absl::StrCat("Sample:\n> ", *config.sample.prompt, "\n")
                      : "Sample:\n");
  SampleRequest request{.model = ModelFolder(config),
                        .prompt = config.sample.prompt,
                        .chat = chat,
                        .settings = {.temperature = config.sample.temperature,
                                     .max_new_tokens = config.sample.tokens,
                                     .seed = config.engine.seed},
                        .device = config.engine.device};
  if (config.data.tokenizer == Config::kBytes)
    request.tokenizer = Config::kBytes;
  absl::Status status = Sample(request);
  // The model is written, so nothing that goes wrong here fails the run.
  if (status.ok() || absl::IsCancelled(status)) return status;
  Warn(absl::StrCat("sample.prompt: ", status.message()));
  return absl::OkStatus();
}

// Saves the final checkpoint, the model and the summary after the last step.
// Returns the model's step.
absl::StatusOr<int64_t> SaveResults(Run& run, const Outcome& outcome,
                                    Checkpointer& checkpointer) {
  Job& job = run.engine.job();
  SW_ASSIGN_OR_RETURN(const std::string sign,
                      job.Broadcast("ending", SignOfDivergence(run, outcome)));
  if (!sign.empty()) {
    return checkpointer.SaveAfterFailure(
        absl::AbortedError(absl::StrCat("the run diverged: ", sign,
                                        "; try a lower optimizer.lr, and check "
                                        "the data and the initial weights. "
                                        "No model was written.")));
  }
  if (run.engine.counts().updates == 0) {
    Warn(
        "every step overflowed, so the weights are unchanged; lower "
        "precision.loss_scale.initial, or take more steps");
  }
  // The checkpoint and the model each preserve the work, so each is tried even
  // if the other fails.
  const absl::Status saved = checkpointer.AtEnd();
  const absl::StatusOr<int64_t> model_step = WriteModel(run);
  if (!model_step.ok()) {
    return checkpointer.SaveAfterFailure(model_step.status());
  }
  SW_RETURN_IF_ERROR(saved);
  if (!run.log) return *model_step;
  if (Exports(run.config)) {
    SW_RETURN_IF_ERROR(CheckpointsOf(run.config.output.dir)
                           .Prune(run.space.keep, run.history.kept_step()));
  }
  const RunLog::Ending ending{.steps = run.step(),
                              .stopped_early = StopsEarly(run),
                              .tokens = run.tokens,
                              .model_step = *model_step,
                              .last = outcome.last,
                              .history = run.history};
  SW_RETURN_IF_ERROR(run.log->Finish(ending, run.engine.plan(),
                                     config::FactsOfInputs(run.inputs.facts)));
  return *model_step;
}

}  // namespace

absl::Status TrainToEnd(Run& run) {
  Checkpointer checkpointer(run);
  const int64_t resumed = run.engine.counts().steps;
  const absl::StatusOr<Outcome> outcome = TakeSteps(run, checkpointer);
  if (!outcome.ok()) return checkpointer.SaveAfterFailure(outcome.status());
  const StepCounts& counts = run.engine.counts();
  const std::string report = DescribeCounts(counts, resumed, *outcome);
  if (!IsOver(run)) {
    if (const absl::Status saved = checkpointer.SaveNow(); !saved.ok()) {
      return checkpointer.SaveAfterFailure(saved);
    }
    PrintBestEffort(report + StopLine(run.config, counts.steps));
    return absl::OkStatus();
  }
  SW_ASSIGN_OR_RETURN(const int64_t model_step,
                      SaveResults(run, *outcome, checkpointer));
  PrintBestEffort(report + ReportSteering(run, model_step) +
                  ModelLine(run.config));
  if (const std::optional<hf::Adapter>& adapter = run.inputs.source.adapter;
      adapter && adapter->config.base.is_nf4 && Exports(run.config)) {
    Note(
        "the adapter belongs to its 4-bit base; under PEFT, load the base with "
        "bitsandbytes' NF4, or use the model of `shardwright export --merge`");
  }
  return ShowSample(run);
}

std::string ModelLine(const Config& config) {
  return Exports(config)
             ? absl::StrCat(config.lora.rank > 0 ? "Adapter: " : "Model: ",
                            ModelFolder(config).string(), "\n")
             : "";
}

std::string StopLine(const Config& config, int64_t step) {
  return absl::StrCat(
      "Checkpoint: ", CheckpointsOf(config.output.dir).PathOf(step).string(),
      "\nRaise or remove stop_after to go on.\n");
}

}  // namespace shardwright::trainer

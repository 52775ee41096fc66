#include "shardwright/train/cli/trainer.h"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/train/cli/model_export.h"
#include "shardwright/train/cli/process.h"
#include "shardwright/train/cli/progress.h"
#include "shardwright/train/cli/resume.h"
#include "shardwright/train/cli/run_folder.h"
#include "shardwright/train/cli/sample.h"
#include "shardwright/train/cli/signals.h"
#include "shardwright/train/cli/step_loop.h"
#include "shardwright/train/report/format.h"
#include "shardwright/train/report/layer_report.h"
#include "shardwright/train/report/plan_report.h"

namespace shardwright::cli {
namespace {

constexpr std::string_view kFolderPurpose = "looking at output.dir";

// The leader looks, and all learn what it saw.
absl::StatusOr<FolderState> Look(decltype(InspectFolder) look,
                                 const Config& config, FolderLock& lock,
                                 Job& job) {
  const absl::StatusOr<FolderState> state =
      job.leads() ? look(config, lock) : FolderState();
  const absl::Status status = Locate(config, state.status());
  SW_RETURN_IF_ERROR(job.Agree(kFolderPurpose, status));
  SW_RETURN_IF_ERROR(status);
  const std::string mine = {static_cast<char>(state->verdict),
                            static_cast<char>(state->has_model)};
  SW_ASSIGN_OR_RETURN(const std::string seen,
                      job.Broadcast(kFolderPurpose, mine));
  return FolderState{static_cast<FolderState::Verdict>(seen[0]), seen[1] != 0};
}

absl::StatusOr<Engine> StartEngine(const Config& config, const Inputs& inputs,
                                   const Origin& origin) {
  const nn::Model& model = *inputs.model;
  if (!origin.checkpoint) {
    return Engine::Compile(model, config.engine, inputs.source.weights,
                           kNoCallSite);
  }
  EngineOptions options = config.engine;
  options.earlier = origin.checkpoint->manifest().order;
  const WeightSource zeros = [](std::string_view /*name*/, int64_t /*offset*/,
                                std::span<float> values) {
    std::ranges::fill(values, 0);
    return absl::OkStatus();
  };
  SW_ASSIGN_OR_RETURN(Engine engine,
                      Engine::Compile(model, options, zeros, kNoCallSite));
  SW_RETURN_IF_ERROR(origin.checkpoint->LoadInto(engine));
  return engine;
}

void Announce(const Run& run) {
  const PlanSummary& plan = run.engine.plan();
  const data::Dataset& train = run.inputs.datasets.train;
  std::cerr << absl::StrFormat(
      "Training %d %s parameters on %d tokens: %s, %s per rank, a predicted %s "
      "a step\n",
      plan.parameters, run.inputs.source.weights ? "loaded" : "fresh",
      train.counts().tokens, report::DescribeLayout(plan),
      FormatBytes(plan.device_bytes), report::FormatSeconds(plan.step_seconds));
  int64_t frozen = 0;
  for (const nn::Parameter* parameter : run.inputs.model->parameters()) {
    if (parameter->frozen()) frozen += Elements(parameter->shape());
  }
  if (frozen > 0) Tell(absl::StrCat(frozen, " of the parameters are frozen"));
  const EngineOptions::Batch& batch = run.config.engine.batch;
  if (!batch.typical.empty()) {
    Tell(absl::StrFormat(
        "Packing %d samples: a step of %d takes up to about %d rows",
        train.samples(), batch.global, std::ranges::max(batch.typical)));
  }
  if (report::Offloads(plan.blocks)) {
    std::cerr << absl::StrFormat(
        "Offloading %s: %s on the host%s per rank\n",
        report::DescribeOffload(plan.blocks), FormatBytes(plan.host_bytes),
        plan.disk_bytes == 0
            ? ""
            : " and " + FormatBytes(plan.disk_bytes) + " on disk");
  }
  for (const std::string& warning : plan.warnings) Warn(warning);
  for (const std::string& note : plan.notes) Note(note);
}

// From here on the leader changes the folder.
absl::Status OpenFolder(Run& run, const Origin& origin, FolderState state) {
  if (state.has_model && !Exports(run.config)) {
    Warn(ModelFolder(run.config).string() +
         " stays as an earlier run left it, as output.export is none");
  }
  SW_RETURN_IF_ERROR(ClearTheWay(run.config, origin));
  SW_ASSIGN_OR_RETURN(run.log, RunLog::Start(run.config, origin.step()));
  Announce(run);
  if (origin.checkpoint) {
    std::cerr << absl::StrFormat("Resuming after step %d, from %s\n",
                                 origin.step(),
                                 origin.checkpoint->folder().string());
  }
  for (const std::string& note : origin.notes) Note(note);
  return absl::OkStatus();
}

// Otherwise it would show only at the first checkpoint.
absl::Status CheckShared(const Config& config) {
  const std::filesystem::path folder = config.output.dir;
  if (std::error_code error; std::filesystem::is_directory(folder, error)) {
    return absl::OkStatus();
  }
  return Invalid("output.dir: there is no ", folder.string(),
                 " here; put it on a file system that all ranks share");
}

std::string DescribeCounts(const StepCounts& counts, int64_t resumed,
                           const Outcome& outcome) {
  const int64_t taken = counts.steps - resumed;
  std::string text = absl::StrFormat(
      "Trained %d%s step%s in %s", taken, resumed > 0 ? " more" : "",
      taken == 1 ? "" : "s", FormatDuration(outcome.seconds));
  if (outcome.last) {
    absl::StrAppendFormat(&text, ": loss %.4f", outcome.last->result.loss);
  }
  if (outcome.last && outcome.last->validation_loss) {
    absl::StrAppendFormat(&text, ", validation loss %.4f",
                          *outcome.last->validation_loss);
  }
  if (counts.steps > counts.updates) {
    absl::StrAppendFormat(&text, ", %d skipped", counts.steps - counts.updates);
  }
  return text + "\n";
}

// What shows that the final weights cannot be trusted, or nothing.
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
  if (outcome.last &&
      !std::isfinite(outcome.last->validation_loss.value_or(0))) {
    return "the final validation loss is not finite";
  }
  return "";
}

absl::Status WriteModel(Run& run) {
  const std::optional<hf::WeightType> type =
      TypeOf(run.config.output.export_type.value_or(Config::Export::kNone));
  if (!type) return absl::OkStatus();
  return ExportEngine(run.engine, run.inputs.source, ModelFolder(run.config),
                      *type);
}

// The cause may be one bad batch at the end of a long run, so weights that were
// trained are kept if they replace nothing.
absl::Status EndDiverged(Run& run, std::string_view sign, FolderState state) {
  const std::string model = ModelFolder(run.config);
  std::string fate = "No model was written";
  if (state.has_model) {
    fate = model + " stays as it was";
  } else if (Exports(run.config) && run.engine.counts().updates > 0) {
    const absl::Status status = WriteModel(run);
    fate = status.ok() ? "The doubtful weights are in " + model
                       : absl::StrCat(fate, ": ", status.message());
  }
  return absl::AbortedError(
      absl::StrCat("the run diverged: ", sign,
                   "; try a lower optimizer.lr, and check the data and the "
                   "initial weights. ",
                   fate, "."));
}

std::string ModelLine(const Config& config) {
  return Exports(config)
             ? absl::StrCat("Model: ", ModelFolder(config).string(), "\n")
             : "";
}

std::string StopLine(const Config& config, int64_t step) {
  return absl::StrCat(
      "Checkpoint: ", CheckpointsOf(config.output.dir).PathOf(step).string(),
      "\nRaise or remove stop_after to go on.\n");
}

absl::Status SayFinished(const Config& config) {
  return Print(
      "This run has already finished; output.overwrite=true trains it "
      "again.\n" +
      ModelLine(config));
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
  SW_RETURN_IF_ERROR(Print("Sample:\n"));
  SampleRequest request{.folder = ModelFolder(config),
                        .prompt = *config.sample.prompt,
                        .tokens = config.sample.tokens,
                        .choice = {.temperature = config.sample.temperature,
                                   .seed = config.engine.seed},
                        .device = config.engine.device};
  if (config.data.tokenizer == Config::kBytes)
    request.tokenizer = Config::kBytes;
  absl::Status status = Sample(request);
  if (!absl::IsInvalidArgument(status)) return status;
  Warn(absl::StrCat("sample.prompt: ", status.message()));
  return absl::OkStatus();
}

absl::Status Complete(Run& run, FolderState state) {
  Job& job = run.engine.job();
  const int64_t resumed = run.engine.counts().steps;
  SW_ASSIGN_OR_RETURN(const Outcome outcome, TakeSteps(run));
  const StepCounts& counts = run.engine.counts();
  const std::string report = DescribeCounts(counts, resumed, outcome);
  if (counts.steps < run.config.engine.steps) {
    return Print(report + StopLine(run.config, counts.steps));
  }
  SW_ASSIGN_OR_RETURN(const std::string sign,
                      job.Broadcast("ending", SignOfDivergence(run, outcome)));
  if (!sign.empty()) return job.Agree("ending", EndDiverged(run, sign, state));
  if (counts.updates == 0) {
    Warn(
        "every step overflowed, so the weights are unchanged; lower "
        "precision.loss_scale.initial, or take more steps");
  }
  SW_RETURN_IF_ERROR(WriteModel(run));
  if (run.log) SW_RETURN_IF_ERROR(run.log->Finish(run.engine.plan()));
  SW_RETURN_IF_ERROR(Print(report + ModelLine(run.config)));
  return ShowSample(run);
}

}  // namespace

absl::Status Train(const Config& given, Job& job) {
  Config config = given;
  Config resolved = given;
  std::optional<Inputs> opened;
  SW_RETURN_IF_ERROR(job.Compare("comparing configs",
                                 {{"epochs", Settings(given).at("epochs")}}));
  // Only the data tells how long the run is, and so whether it has finished.
  if (given.epochs) {
    SW_ASSIGN_OR_RETURN(opened, AgreeOnInputs(resolved, Use::kTraining, job));
    config.engine.steps = resolved.engine.steps;
    config.epochs.reset();
  }
  FolderLock lock;
  SW_ASSIGN_OR_RETURN(const FolderState found,
                      Look(InspectFolder, config, lock, job));
  if (found.verdict == FolderState::kFinished) return SayFinished(config);

  if (!opened) {
    SW_ASSIGN_OR_RETURN(opened, AgreeOnInputs(resolved, Use::kTraining, job));
  }
  Inputs inputs = *std::move(opened);
  const absl::StatusOr<Origin> origin = found.verdict == FolderState::kResume
                                            ? FindOrigin(resolved, inputs, job)
                                            : Origin();
  SW_RETURN_IF_ERROR(
      job.Agree(kFolderPurpose, Locate(config, origin.status())));
  SW_RETURN_IF_ERROR(origin.status());
  if (config.stop_after && *config.stop_after <= origin->step() &&
      origin->step() < config.engine.steps) {
    return Print(absl::StrCat("This run has already stopped after step ",
                              origin->step(), ".\n",
                              StopLine(config, origin->step())));
  }

  absl::StatusOr<Engine> engine = StartEngine(resolved, inputs, *origin);
  SW_RETURN_IF_ERROR(Locate(config, engine.status()));
  SW_RETURN_IF_ERROR(CheckStop(job));
  const std::vector<std::string> lowered = Adopt(engine->options(), resolved);
  Run run{std::move(resolved), std::move(inputs), *std::move(engine),
          origin->position};

  SW_ASSIGN_OR_RETURN(const FolderState state,
                      Look(ClaimFolder, config, lock, job));
  if (state.verdict == FolderState::kFinished) return SayFinished(config);
  if (state.verdict != found.verdict) {
    return Invalid("output.dir: another run has just used ", config.output.dir,
                   "; run this command again");
  }
  SW_RETURN_IF_ERROR(job.Agree(kFolderPurpose, CheckShared(config)));
  for (const std::string& line : DescribeImports(run.config)) Tell(line);
  for (const std::string& warning : lowered) Warn(warning);
  for (const std::string& warning : run.inputs.warnings) Warn(warning);
  for (const std::string& warning : Warnings(run.config)) Warn(warning);
  if (job.leads()) {
    SW_RETURN_IF_ERROR(WriteNativeConfig(given));
    SW_RETURN_IF_ERROR(OpenFolder(run, *origin, state));
  }
  return Complete(run, state);
}

}  // namespace shardwright::cli

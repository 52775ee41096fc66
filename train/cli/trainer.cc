#include "shardwright/train/cli/trainer.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <iostream>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/nn/llama.h"
#include "shardwright/train/cli/format.h"
#include "shardwright/train/cli/layer_report.h"
#include "shardwright/train/cli/plan_report.h"
#include "shardwright/train/cli/process.h"
#include "shardwright/train/cli/progress.h"
#include "shardwright/train/cli/run_folder.h"
#include "shardwright/train/data/dataset.h"
#include "shardwright/train/data/sampler.h"
#include "shardwright/train/engine/engine.h"
#include "shardwright/train/hf/export.h"
#include "shardwright/train/hf/source.h"

namespace shardwright::cli {
namespace {

using Clock = std::chrono::steady_clock;
using Export = Config::Export;

constexpr std::array<std::pair<Export, hf::WeightType>, 3> kExportTypes = {
    {{Export::kF32, hf::WeightType::kF32},
     {Export::kBF16, hf::WeightType::kBF16},
     {Export::kF16, hf::WeightType::kF16}}};
using ExportType = decltype(kExportTypes)::value_type;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// A run whose inputs have all been checked.
struct Run {
  Config config;  // As the engine resolved it.
  hf::ModelSource source;
  data::Datasets datasets;
  Engine engine;
  std::vector<std::string> warnings;  // Of budgets that were lowered.
};

absl::StatusOr<Run> Prepare(Config config) {
  absl::StatusOr<hf::ModelSource> source =
      hf::OpenModel({config.model.from, config.model.config});
  SW_RETURN_IF_ERROR(Locate(config, source.status()));
  const nn::LlamaConfig& llama = source->config.llama();

  absl::StatusOr<data::Datasets> datasets = data::OpenDatasets(
      {.train = config.data.train,
       .validation = config.data.validation.files,
       .validation_fraction = config.data.validation.fraction,
       .sequence_length = config.data.sequence_length},
      llama.vocab_size);
  SW_RETURN_IF_ERROR(Locate(config, datasets.status()));
  config.data.has_text = datasets->has_text();
  if (config.data.has_text && !config.data.tokenizer) {
    if (source->has_tokenizer) {
      return Locate(
          config,
          Invalid("model.from has a tokenizer, the data is text, and "
                  "tokenizing is not available in this version; give the data "
                  "as tokens in llm.c .bin files, or set data.tokenizer=bytes "
                  "to train on the text's bytes"));
    }
    config.data.tokenizer = Config::Tokenizer::kBytes;
  }
  SW_RETURN_IF_ERROR(CheckStop());

  absl::StatusOr<Engine> engine =
      Engine::Compile(nn::Llama(llama, config.data.sequence_length),
                      config.engine, source->weights);
  SW_RETURN_IF_ERROR(Locate(config, engine.status()));
  SW_RETURN_IF_ERROR(CheckStop());
  std::vector<std::string> warnings = Adopt(engine->options(), config);
  if (!config.output.export_type) {
    config.output.export_type =
        std::ranges::find(kExportTypes, source->weight_type,
                          &ExportType::second)
            ->first;
  }
  return Run{std::move(config), *std::move(source), *std::move(datasets),
             *std::move(engine), std::move(warnings)};
}

void Announce(const Run& run) {
  const PlanSummary& plan = run.engine.plan();
  std::cerr << absl::StrFormat(
      "Training %d %s parameters on %d tokens: %s, %s per rank, a predicted %s "
      "a step\n",
      plan.parameters, run.source.weights ? "loaded" : "fresh",
      run.datasets.train.stream().size(), DescribeLayout(plan),
      FormatBytes(plan.device_bytes), FormatSeconds(plan.step_seconds));
  if (Offloads(plan.blocks)) {
    std::cerr << absl::StrFormat(
        "Offloading %s: %s on the host%s per rank\n",
        DescribeOffload(plan.blocks), FormatBytes(plan.host_bytes),
        plan.disk_bytes == 0
            ? ""
            : " and " + FormatBytes(plan.disk_bytes) + " on disk");
  }
  for (const std::string& note : plan.notes) Note(note);
}

// The mean loss over every target of the validation data.
absl::StatusOr<double> Validate(Run& run) {
  const data::Dataset& dataset = *run.datasets.validation;
  const data::Sampler sampler{.samples = dataset.samples(),
                              .batch = run.config.engine.batch.global,
                              .shuffle = false};
  double sum = 0;
  double targets = 0;
  for (int64_t i = 0; i < sampler.StepsPerEpoch(); ++i) {
    SW_RETURN_IF_ERROR(CheckStop());
    SW_ASSIGN_OR_RETURN(const Batch batch, dataset.Read(sampler.Step(i)));
    SW_ASSIGN_OR_RETURN(const Evaluation part, run.engine.Evaluate(batch));
    sum += part.loss * static_cast<double>(part.targets);
    targets += static_cast<double>(part.targets);
  }
  return sum / targets;
}

bool ValidatesAfter(const Run& run, int64_t step) {
  const int64_t every = run.config.evaluate_every;
  return run.datasets.validation &&
         (step == run.config.engine.steps || (every > 0 && step % every == 0));
}

struct Outcome {
  StepRecord last;
  int64_t skipped = 0;
  double seconds = 0;
};

absl::StatusOr<Outcome> TakeSteps(Run& run, RunLog& log) {
  const EngineOptions& options = run.config.engine;
  const data::Sampler sampler{.samples = run.datasets.train.samples(),
                              .batch = options.batch.global,
                              .shuffle = run.config.data.shuffle,
                              .seed = options.seed};
  Progress progress(std::cerr, TerminalColumns(), options.steps);
  const Clock::time_point start = Clock::now();
  StepRecord record;
  int64_t skipped = 0;
  for (int64_t i = 0; i < options.steps; ++i) {
    SW_RETURN_IF_ERROR(CheckStop());
    const Clock::time_point step_start = Clock::now();
    SW_ASSIGN_OR_RETURN(const Batch batch,
                        run.datasets.train.Read(sampler.Step(i)));
    SW_ASSIGN_OR_RETURN(const StepResult result, run.engine.Step(batch));
    record = {result, SecondsSince(step_start)};
    skipped += result.skipped ? 1 : 0;

    // The step is logged even if it is the one that ends the run.
    absl::Status status = run.engine.CheckProgress();
    if (status.ok() && ValidatesAfter(run, result.step)) {
      const absl::StatusOr<double> loss = Validate(run);
      if (loss.ok()) record.validation_loss = *loss;
      status = loss.status();
    }
    progress.Update(record, SecondsSince(start));
    SW_RETURN_IF_ERROR(log.Append(record));
    SW_RETURN_IF_ERROR(status);
  }
  return Outcome{record, skipped, SecondsSince(start)};
}

std::string Describe(const Outcome& outcome) {
  const StepResult& last = outcome.last.result;
  std::string text = absl::StrFormat(
      "Trained %d step%s in %s: loss %.4f", last.step,
      last.step == 1 ? "" : "s", FormatDuration(outcome.seconds), last.loss);
  if (outcome.last.validation_loss) {
    absl::StrAppendFormat(&text, ", validation loss %.4f",
                          *outcome.last.validation_loss);
  }
  if (outcome.skipped > 0)
    absl::StrAppendFormat(&text, ", %d skipped", outcome.skipped);
  return text + "\n";
}

// What shows that the final weights cannot be trusted, or null.
const char* SignOfDivergence(const StepRecord& last) {
  if (last.result.skipped) return "the last step's gradient is not finite";
  if (!std::isfinite(last.validation_loss.value_or(0))) {
    return "the final validation loss is not finite";
  }
  return nullptr;
}

absl::Status WriteModel(Run& run) {
  const WeightSource weights = [&run](std::string_view name, int64_t offset,
                                      std::span<float> values) {
    SW_RETURN_IF_ERROR(CheckStop());
    return run.engine.ReadParameter(name, offset, values);
  };
  hf::ExportOptions options{
      .folder = ModelFolder(run.config),
      .type = std::ranges::find(kExportTypes, *run.config.output.export_type,
                                &ExportType::first)
                  ->second};
  absl::Status status = hf::ExportModel(run.source, weights, options);
  if (!absl::IsOutOfRange(status)) return status;
  Warn(absl::StrCat(status.message(), "; writing the model in fp32 instead"));
  options.type = hf::WeightType::kF32;
  return hf::ExportModel(run.source, weights, options);
}

// The cause may be one bad batch at the end of a long run, so weights that were
// trained are kept if they replace nothing.
absl::Status EndDiverged(Run& run, const Outcome& outcome, FolderState state) {
  const std::string model = ModelFolder(run.config);
  std::string fate = "No model was written";
  if (state == FolderState::kReplace) {
    fate = model + " stays as it was";
  } else if (Exports(run.config) &&
             outcome.skipped < outcome.last.result.step) {
    const absl::Status status = WriteModel(run);
    fate = status.ok() ? "The doubtful weights are in " + model
                       : absl::StrCat(fate, ": ", status.message());
  }
  return absl::AbortedError(
      absl::StrCat("the run diverged: ", SignOfDivergence(outcome.last),
                   "; try a lower optimizer.lr, and check the data and the "
                   "initial weights. ",
                   fate, "."));
}

std::string ModelLine(const Config& config) {
  return Exports(config)
             ? absl::StrCat("Model: ", ModelFolder(config).string(), "\n")
             : "";
}

absl::Status SayFinished(const Config& config) {
  return Print(
      "This run has already finished; output.overwrite=true trains it "
      "again.\n" +
      ModelLine(config));
}

}  // namespace

absl::Status Train(const Config& config) {
  FolderLock lock;
  absl::StatusOr<FolderState> state = InspectFolder(config, lock);
  SW_RETURN_IF_ERROR(Locate(config, state.status()));
  if (*state == FolderState::kFinished) return SayFinished(config);

  SW_ASSIGN_OR_RETURN(Run run, Prepare(config));
  state = ClaimFolder(config, lock);
  SW_RETURN_IF_ERROR(Locate(config, state.status()));
  if (*state == FolderState::kFinished) return SayFinished(config);
  for (const std::string& warning : run.warnings) Warn(warning);
  for (const std::string& warning : Warnings(run.config)) Warn(warning);
  if (*state == FolderState::kReplace && !Exports(config)) {
    Warn(ModelFolder(config).string() +
         " stays as an earlier run left it, as output.export is none");
  }

  SW_ASSIGN_OR_RETURN(RunLog log, RunLog::Start(run.config));
  Announce(run);
  SW_ASSIGN_OR_RETURN(const Outcome outcome, TakeSteps(run, log));
  if (SignOfDivergence(outcome.last) != nullptr)
    return EndDiverged(run, outcome, *state);
  if (Exports(config)) SW_RETURN_IF_ERROR(WriteModel(run));
  SW_RETURN_IF_ERROR(log.Finish(run.engine.plan()));
  return Print(Describe(outcome) + ModelLine(config));
}

}  // namespace shardwright::cli

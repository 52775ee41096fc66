#include "shardwright/train/cli/trainer.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <iostream>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_format.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/nn/llama.h"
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

void Warn(std::string_view message) {
  std::cerr << "warning: " << message << '\n';
}

// A run whose inputs have all been checked.
struct Run {
  Config config;  // With every `auto` resolved.
  hf::ModelSource source;
  data::Datasets datasets;
  Engine engine;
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
  config.engine = engine->options();
  if (!config.output.export_type) {
    config.output.export_type =
        std::ranges::find(kExportTypes, source->weight_type,
                          &ExportType::second)
            ->first;
  }
  return Run{std::move(config), *std::move(source), *std::move(datasets),
             *std::move(engine)};
}

void Announce(const Run& run) {
  const EngineOptions& options = run.config.engine;
  const PlanSummary& plan = run.engine.plan();
  std::cerr << absl::StrFormat(
      "Training %d parameters on %d tokens: %d %s rank%s, stage %d, %s, "
      "micro-batch %d, %s per rank\n",
      plan.parameters, run.datasets.train.stream().size(), *options.ranks,
      options.device == DeviceKind::kCuda ? "CUDA" : "CPU",
      options.ranks == 1 ? "" : "s", *options.sharding.stage,
      options.precision.compute == DType::kBF16 ? "bf16" : "fp32",
      *options.batch.micro, FormatBytes(plan.device_bytes));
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

// Takes every step, and returns a line that says how it went.
absl::StatusOr<std::string> TakeSteps(Run& run, RunLog& log) {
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

  std::string outcome =
      absl::StrFormat("Trained %d step%s in %s: loss %.4f", options.steps,
                      options.steps == 1 ? "" : "s",
                      FormatDuration(SecondsSince(start)), record.result.loss);
  if (record.validation_loss) {
    absl::StrAppendFormat(&outcome, ", validation loss %.4f",
                          *record.validation_loss);
  }
  if (skipped > 0) absl::StrAppendFormat(&outcome, ", %d skipped", skipped);
  return outcome;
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

}  // namespace

absl::Status Train(const Config& config) {
  const absl::StatusOr<FolderState> state = InspectFolder(config);
  SW_RETURN_IF_ERROR(Locate(config, state.status()));
  const std::string model = ModelFolder(config);
  if (*state == FolderState::kFinished) {
    std::cout << "This run has already finished; output.overwrite=true trains "
                 "it again.\nModel: "
              << model << '\n';
    return absl::OkStatus();
  }

  SW_ASSIGN_OR_RETURN(Run run, Prepare(config));
  const bool exports = run.config.output.export_type != Export::kNone;
  for (const std::string& warning : Warnings(run.config)) Warn(warning);
  if (*state == FolderState::kReplace && !exports) {
    Warn(model + " stays as an earlier run left it, as output.export is none");
  }

  SW_ASSIGN_OR_RETURN(RunLog log, RunLog::Start(run.config));
  Announce(run);
  SW_ASSIGN_OR_RETURN(const std::string outcome, TakeSteps(run, log));
  if (exports) SW_RETURN_IF_ERROR(WriteModel(run));
  SW_RETURN_IF_ERROR(log.Finish(run.engine.plan()));

  std::cout << outcome << '\n';
  if (exports) std::cout << "Model: " << model << '\n';
  if (!std::cout.flush()) return Internal("cannot write to standard output");
  return absl::OkStatus();
}

}  // namespace shardwright::cli

#include "shardwright/app/trainer/evaluation.h"

#include <chrono>
#include <cmath>
#include <filesystem>
#include <string>
#include <system_error>

#include "absl/strings/str_format.h"
#include "nlohmann/json.hpp"
#include "shardwright/app/report/plan_json.h"
#include "shardwright/app/trainer/heartbeat.h"
#include "shardwright/app/trainer/inputs.h"
#include "shardwright/app/trainer/process.h"
#include "shardwright/app/trainer/run_folder.h"
#include "shardwright/app/trainer/signals.h"
#include "shardwright/base/status.h"
#include "shardwright/data/loader.h"

namespace shardwright::trainer {
namespace {

// The config of a finished run still names the weights that it started from.
void NoteTrainedModel(const Config& config) {
  const std::filesystem::path trained = ModelFolder(config);
  std::error_code error;
  if (std::filesystem::exists(trained / hf::kConfigFile, error) &&
      !IsCheckpoint(config.model.from) &&
      !std::filesystem::equivalent(trained, config.model.from, error)) {
    Note(
        "this is the model before training; for the trained one, add "
        "model.from=" +
        trained.native());
  }
}

}  // namespace

absl::StatusOr<Score> ScoreDataset(Engine& engine, const data::Dataset& dataset,
                                   Progress* progress) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::seconds kInterval(30);
  data::Loader loader(dataset, {.samples = dataset.samples(),
                                .batch = engine.options().batch.global,
                                .shuffle = false});
  double sum = 0;
  double penalty = 0;
  for (Clock::time_point shown = Clock::now(); loader.position().epoch == 0;) {
    SW_RETURN_IF_ERROR(CheckStop(engine.job()));
    if (Clock::now() - shown >= kInterval) {
      shown = Clock::now();
      if (progress != nullptr) progress->EndLine();
      Log(absl::StrCat("Evaluated ", loader.position().sample, " of ",
                       dataset.samples(), " samples"));
    }
    const absl::StatusOr<Batch> batch = loader.Next();
    SW_RETURN_IF_ERROR(engine.job().Agree("reading a batch", batch.status()));
    SW_ASSIGN_OR_RETURN(const Evaluation part,
                        engine.Evaluate(*batch, kNoCallSite));
    sum += part.loss * static_cast<double>(part.targets);
    const auto report = part.reports.find(nn::LanguageModel::kPenalty);
    if (report != part.reports.end()) penalty += report->second.front();
  }
  const auto targets = static_cast<double>(dataset.counts().targets);
  return Score{sum / targets, (sum - penalty) / targets};
}

absl::Status Evaluate(const Config& config, bool as_json, Job& job) {
  SW_ASSIGN_OR_RETURN(const Inputs inputs,
                      AgreeOnInputs(config, InputUse::kEvaluation, job));
  const data::Dataset& dataset = inputs.datasets.train;
  EngineOptions options = OptionsFor(config, inputs);
  options.trains = false;
  absl::StatusOr<Engine> engine = [&] {
    const Heartbeat heartbeat("Planning and loading weights");
    return Engine::Compile(*inputs.model, options,
                           Lasting(inputs.source.weights), kNoCallSite);
  }();
  SW_RETURN_IF_ERROR(WithKeyOrigin(config, engine.status()));
  DeferStopSignals();
  Config resolved = config;
  resolved.data = inputs.resolved_data;
  for (const std::string& line : DescribeImports(resolved)) Log(line);
  for (const std::string& warning : inputs.warnings) Warn(warning);
  for (const std::string& warning : Warnings(resolved)) Warn(warning);
  NoteTrainedModel(config);
  const Config::Validation& validation = config.data.validation;
  Log(absl::StrFormat(
      "Evaluating %d %s parameters on %s", engine->plan().parameters,
      inputs.source.weights ? "loaded" : "fresh",
      validation.fraction || !validation.files.empty() ? "data.validation"
                                                       : "data.train"));

  SW_ASSIGN_OR_RETURN(const Score score, ScoreDataset(*engine, dataset));
  const data::Counts counts = dataset.counts();
  const double perplexity = std::exp(score.cross_entropy);
  if (as_json) {
    return Print(report::JsonText({{"loss", score.loss},
                                   {"perplexity", perplexity},
                                   {"tokens", counts.targets},
                                   {"samples", counts.samples},
                                   {"truncated", counts.truncated}}));
  }
  return Print(absl::StrFormat(
      "loss %.4f, perplexity %.2f, over %d tokens in %d samples\n", score.loss,
      perplexity, counts.targets, counts.samples));
}

}  // namespace shardwright::trainer

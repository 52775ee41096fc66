#include "shardwright/app/trainer/evaluation.h"

#include <chrono>
#include <cmath>
#include <filesystem>
#include <string>
#include <system_error>

#include "absl/strings/str_format.h"
#include "nlohmann/json.hpp"
#include "shardwright/app/report/format.h"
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
  if ((std::filesystem::exists(trained / hf::kConfigFile, error) ||
       (hf::IsAdapterFolder(trained) && config.model.adapter.empty())) &&
      !IsCheckpoint(config.model.from) &&
      !std::filesystem::equivalent(trained, config.model.from, error)) {
    Note(
        "this is the model before training; for the trained one, add "
        "model.from=" +
        trained.native());
  }
}

absl::StatusOr<Score> ScoreDataset(Engine& engine, const data::Dataset& dataset,
                                   Progress* progress) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::seconds kInterval(30);
  data::Loader loader(dataset, {.samples = dataset.samples(),
                                .batch = engine.options().batch.global,
                                .shuffle = false});
  double sum = 0;
  double penalty = 0;
  int64_t targets = 0;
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
    targets += part.targets;
    const auto report = part.reports.find(nn::LanguageModel::kPenalty);
    if (report != part.reports.end()) penalty += report->second.front();
  }
  const auto count = static_cast<double>(targets);
  return Score{sum / count, (sum - penalty) / count, targets};
}

nlohmann::ordered_json ScoreToJson(const Score& score,
                                   const data::Counts& counts) {
  return {{"loss", score.loss},
          {"perplexity", std::exp(score.cross_entropy)},
          {"tokens", score.targets},
          {"samples", counts.samples},
          {"truncated", counts.truncated}};
}

std::string DescribeScore(const Score& score, const data::Counts& counts) {
  return absl::StrFormat(
      "loss %.4f, perplexity %.2f, over %d tokens in %d samples\n", score.loss,
      std::exp(score.cross_entropy), score.targets, counts.samples);
}

absl::Status PrintScores(const Scores& scores, const data::Datasets& datasets,
                         bool as_json) {
  const data::Counts counts = datasets.train.counts();
  nlohmann::ordered_json json = ScoreToJson(scores.whole, counts);
  std::string text = DescribeScore(scores.whole, counts);
  for (size_t i = 0; i < scores.parts.size(); ++i) {
    const auto& [name, part] = datasets.validation_sources[i];
    json["sources"][name] = ScoreToJson(scores.parts[i], part.counts());
    absl::StrAppend(&text, "  ", name, ": ",
                    DescribeScore(scores.parts[i], part.counts()));
  }
  return Print(as_json ? report::JsonText(json) : text);
}

}  // namespace

absl::StatusOr<Scores> ScoreData(Engine& engine, const data::Dataset& whole,
                                 std::span<const data::NamedDataset> parts,
                                 Progress* progress) {
  Scores scores;
  Score& total = scores.whole;
  if (parts.empty()) {
    SW_ASSIGN_OR_RETURN(total, ScoreDataset(engine, whole, progress));
    return scores;
  }
  for (const data::NamedDataset& part : parts) {
    SW_ASSIGN_OR_RETURN(const Score score,
                        ScoreDataset(engine, part.data, progress));
    scores.parts.push_back(score);
    total.targets += score.targets;
  }
  for (const Score& score : scores.parts) {
    // A part with no target has no mean.
    if (score.targets == 0) continue;
    const double share = report::Ratio(score.targets, total.targets);
    total.loss += share * score.loss;
    total.cross_entropy += share * score.cross_entropy;
  }
  return scores;
}

absl::Status Evaluate(const Config& config, bool as_json, Job& job) {
  SW_ASSIGN_OR_RETURN(const Inputs inputs,
                      AgreeOnInputs(config, InputUse::kEvaluation, job));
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

  const data::Datasets& datasets = inputs.datasets;
  SW_ASSIGN_OR_RETURN(
      const Scores scores,
      ScoreData(*engine, datasets.train, datasets.validation_sources));
  return PrintScores(scores, datasets, as_json);
}

}  // namespace shardwright::trainer

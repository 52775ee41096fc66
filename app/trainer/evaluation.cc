#include "shardwright/app/trainer/evaluation.h"

#include <chrono>
#include <cmath>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <system_error>

#include "absl/strings/str_format.h"
#include "nlohmann/json.hpp"
#include "shardwright/app/config/compare.h"
#include "shardwright/app/report/format.h"
#include "shardwright/app/report/plan_json.h"
#include "shardwright/app/trainer/adapters.h"
#include "shardwright/app/trainer/heartbeat.h"
#include "shardwright/app/trainer/inputs.h"
#include "shardwright/app/trainer/model_agreement.h"
#include "shardwright/app/trainer/objective.h"
#include "shardwright/app/trainer/process.h"
#include "shardwright/app/trainer/reference.h"
#include "shardwright/app/trainer/run_folder.h"
#include "shardwright/app/trainer/signals.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/data/loader.h"
#include "shardwright/nn/preferences.h"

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
                                   const ReferenceScores& reference,
                                   Progress* progress) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::seconds kInterval(30);
  data::Loader loader(dataset, {.samples = dataset.samples(),
                                .batch = engine.options().batch.global,
                                .shuffle = false});
  double sum = 0;
  std::map<std::string_view, double> reports = {
      {nn::LanguageModel::kPenalty, 0},
      {nn::Dpo::kRewardMargin, 0},
      {nn::Dpo::kRewardAccuracy, 0}};
  int64_t targets = 0;
  for (Clock::time_point shown = Clock::now(); loader.position().epoch == 0;) {
    SW_RETURN_IF_ERROR(CheckStop(engine.job()));
    if (Clock::now() - shown >= kInterval) {
      shown = Clock::now();
      if (progress != nullptr) progress->EndLine();
      Log(absl::StrCat("Evaluated ", loader.position().sample, " of ",
                       dataset.samples(), " samples"));
    }
    absl::StatusOr<Batch> batch = loader.Next();
    SW_RETURN_IF_ERROR(engine.job().Agree("reading a batch", batch.status()));
    SW_RETURN_IF_ERROR(reference.Complete(*batch));
    SW_ASSIGN_OR_RETURN(const Evaluation part,
                        engine.Evaluate(*batch, kNoCallSite));
    sum += part.loss * static_cast<double>(part.targets);
    targets += part.targets;
    for (auto& [name, total] : reports) {
      const auto report = part.reports.find(name);
      if (report != part.reports.end()) total += report->second.front();
    }
  }
  const auto count = static_cast<double>(targets);
  Score score{sum / count, (sum - reports[nn::LanguageModel::kPenalty]) / count,
              targets};
  if (dataset.has_pairs()) {
    score.rewards = Rewards{reports[nn::Dpo::kRewardMargin] / count,
                            reports[nn::Dpo::kRewardAccuracy] / count};
  }
  return score;
}

nlohmann::ordered_json ScoreToJson(const Score& score,
                                   const data::Counts& counts) {
  if (score.rewards) {
    return {{"loss", score.loss},
            {"reward_margin", score.rewards->margin},
            {"reward_accuracy", score.rewards->accuracy},
            {"pairs", score.targets},
            {"tokens", counts.targets},
            {"samples", counts.samples},
            {"truncated", counts.truncated}};
  }
  return {{"loss", score.loss},
          {"perplexity", std::exp(score.cross_entropy)},
          {"tokens", score.targets},
          {"samples", counts.samples},
          {"truncated", counts.truncated}};
}

std::string DescribeScore(const Score& score, const data::Counts& counts) {
  if (score.rewards) {
    return absl::StrFormat(
        "loss %.4f, reward margin %.4f, reward accuracy %.3f, over %s\n",
        score.loss, score.rewards->margin, score.rewards->accuracy,
        Plural(score.targets, "pair"));
  }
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

absl::StatusOr<Engine> CompileToEvaluate(const Config& config,
                                         const Inputs& inputs) {
  EngineOptions options = OptionsFor(config, inputs);
  options.trains = false;
  const Heartbeat heartbeat("Planning and loading weights");
  absl::StatusOr<Engine> engine = Engine::Compile(
      *inputs.model, options, Lasting(inputs.source.weights), kNoCallSite);
  SW_RETURN_IF_ERROR(WithKeyOrigin(config, engine.status()));
  return engine;
}

// Scores the pairs of `inputs` with another model, whose engine is gone before
// the evaluated model's is made.
absl::StatusOr<ReferenceScores> ScoreWith(const Reference& found,
                                          const Inputs& inputs, Job& job) {
  Config reference = found.config;
  reference.data.sequence_length = inputs.resolved_data.length();
  SW_ASSIGN_OR_RETURN(reference.model, AgreeOnModel(reference, job));
  SW_RETURN_IF_ERROR(
      job.Agree("opening the adapter", TakeAdapterSettings(reference)));
  SW_ASSIGN_OR_RETURN(const Inputs other,
                      AgreeOnInputs(reference, InputUse::kEvaluation, job));
  if (!config::Changes(found.fingerprints, other.facts).empty()) {
    return Invalid("the weights in ", reference.model.from,
                   " have changed since the run started from them; put them "
                   "back, or correct model.from in that run's config.yaml");
  }
  if (other.facts.at("data.train") != inputs.facts.at("data.train")) {
    return Invalid(
        "it reads the pairs as other tokens than the model does; give both "
        "one tokenizer and one chat template");
  }
  SW_ASSIGN_OR_RETURN(Engine engine, CompileToEvaluate(reference, other));
  return ScoreAsReference(engine, inputs.datasets);
}

}  // namespace

absl::StatusOr<Scores> ScoreData(Engine& engine, const data::Dataset& whole,
                                 std::span<const data::NamedDataset> parts,
                                 const ReferenceScores& reference,
                                 Progress* progress) {
  Scores scores;
  Score& total = scores.whole;
  if (parts.empty()) {
    SW_ASSIGN_OR_RETURN(total,
                        ScoreDataset(engine, whole, reference, progress));
    return scores;
  }
  for (const data::NamedDataset& part : parts) {
    SW_ASSIGN_OR_RETURN(const Score score,
                        ScoreDataset(engine, part.data, reference, progress));
    scores.parts.push_back(score);
    total.targets += score.targets;
  }
  for (const Score& score : scores.parts) {
    // A part with no target has no mean.
    if (score.targets == 0) continue;
    const double share = report::Ratio(score.targets, total.targets);
    total.loss += share * score.loss;
    total.cross_entropy += share * score.cross_entropy;
    if (!score.rewards) continue;
    const Rewards before = total.rewards.value_or(Rewards());
    total.rewards =
        Rewards{before.margin + (share * score.rewards->margin),
                before.accuracy + (share * score.rewards->accuracy)};
  }
  return scores;
}

absl::Status Evaluate(const Config& config, bool as_json, Job& job) {
  SW_ASSIGN_OR_RETURN(const Inputs inputs,
                      AgreeOnInputs(config, InputUse::kEvaluation, job));
  const data::Datasets& datasets = inputs.datasets;
  const bool has_pairs = datasets.train.has_pairs();
  const std::optional<Reference> other =
      has_pairs ? FindReference(config, inputs) : std::nullopt;
  absl::StatusOr<ReferenceScores> reference =
      other ? ScoreWith(*other, inputs, job) : ReferenceScores();
  SW_RETURN_IF_ERROR(WithContext(reference.status(), "the reference"));
  SW_ASSIGN_OR_RETURN(Engine engine, CompileToEvaluate(config, inputs));
  DeferStopSignals();
  Config resolved = config;
  resolved.data = inputs.resolved_data;
  resolved.objective.type = ObjectiveOf(datasets.train);
  for (const std::string& line : DescribeImports(resolved)) Log(line);
  for (const std::string& warning : inputs.warnings) Warn(warning);
  for (const std::string& warning : Warnings(resolved)) Warn(warning);
  NoteTrainedModel(config);
  const Config::Validation& validation = config.data.validation;
  Log(absl::StrFormat(
      "Evaluating %d %s parameters on %s", engine.plan().parameters,
      inputs.source.weights ? "loaded" : "fresh",
      validation.fraction || !validation.files.empty() ? "data.validation"
                                                       : "data.train"));

  if (has_pairs && !other) {
    Warn(
        "the model is its own reference, so every margin is 0; to compare it "
        "with the model that a DPO run started from, set output.dir to that "
        "run's folder");
    reference = ScoreAsReference(engine, datasets);
    SW_RETURN_IF_ERROR(reference.status());
  }
  SW_ASSIGN_OR_RETURN(const Scores scores,
                      ScoreData(engine, datasets.train,
                                datasets.validation_sources, *reference));
  return PrintScores(scores, datasets, as_json);
}

}  // namespace shardwright::trainer

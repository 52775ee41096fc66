#include "shardwright/app/trainer/inputs.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <string_view>
#include <utility>

#include "shardwright/app/config/compare.h"
#include "shardwright/app/trainer/adapters.h"
#include "shardwright/app/trainer/checksums.h"
#include "shardwright/app/trainer/data_report.h"
#include "shardwright/app/trainer/model_source.h"
#include "shardwright/app/trainer/objective.h"
#include "shardwright/app/trainer/process.h"
#include "shardwright/app/trainer/tokenizers.h"
#include "shardwright/base/status.h"
#include "shardwright/data/sampler.h"

namespace shardwright::trainer {
namespace {

absl::StatusOr<Job::Facts> Describe(const Config& config,
                                    const Inputs& inputs) {
  Job::Facts facts = Settings(config);
  facts["steps"] = absl::StrCat(inputs.steps);
  facts["data.sequence_length"] = absl::StrCat(inputs.resolved_data.length());
  if (const std::optional<bool> appends = inputs.resolved_data.append_eos) {
    facts["data.append_eos"] = *appends ? "true" : "false";
  }
  // The content of the model and of the data stands in for their paths.
  facts.erase("model.config");
  facts.erase("data.validation");
  for (const auto& [name, value] : inputs.source.config.Fields()) {
    facts["model.config." + name] = value;
  }
  SW_ASSIGN_OR_RETURN(facts["model.from"], Fingerprint(inputs.source));
  if (const std::optional<hf::Adapter>& adapter = inputs.source.adapter) {
    // A checkpoint has no base, so one that is drawn must be drawn the same.
    if (const std::optional<uint64_t> seed = adapter->config.base.seed)
      facts["model.from"] = absl::StrCat("fresh weights of seed ", *seed);
    if (adapter->weights) {
      SW_ASSIGN_OR_RETURN(facts["model.adapter"], Fingerprint(*adapter));
    }
  }
  const data::Datasets& datasets = inputs.datasets;
  SW_ASSIGN_OR_RETURN(facts["data.train"], datasets.train.Fingerprint());
  if (datasets.validation) {
    SW_ASSIGN_OR_RETURN(facts["data.validation"],
                        datasets.validation->Fingerprint());
  }
  return facts;
}

absl::StatusOr<int64_t> CountSteps(const Config& config,
                                   const data::Dataset& train) {
  if (!config.epochs) return config.engine.steps;
  const data::Sampler sampler = SamplerOf(config, train);
  const double steps =
      *config.epochs * static_cast<double>(sampler.StepsPerEpoch());
  if (steps > 1e15)
    return Invalid("epochs is ", *config.epochs,
                   ", which is too many steps to count");
  // 1.1 epochs of 10 steps are 11, though the product is a little more.
  return static_cast<int64_t>(std::ceil(steps * (1 - 1e-15)));
}

absl::StatusOr<Inputs> Open(const Config& config, InputUse use,
                            const SavedDataFormat& saved_format) {
  Config::Data data = config.data;
  if (!data.sequence_length)
    data.sequence_length = saved_format.sequence_length;
  SW_ASSIGN_OR_RETURN(hf::ModelSource source, OpenUnmerged(config.model));
  // The model is checked first, since opening the data may take long.
  SW_RETURN_IF_ERROR(BuildModel(config, source.config,
                                LeastLength(data, source.config),
                                nn::Row::kSequence)
                         .status());
  SW_ASSIGN_OR_RETURN(DataSetup setup, SetUpData(config, source, saved_format));
  const bool trains = use == InputUse::kTraining;
  SW_ASSIGN_OR_RETURN(data::Datasets datasets,
                      (trains ? data::OpenDatasets : data::OpenForEvaluation)(
                          setup.options, setup.encoding));
  // An evaluation may not have opened the files that have the column.
  if (trains || data.validation.files.empty())
    SW_RETURN_IF_ERROR(datasets.usage.CheckUsed(data.columns));
  SW_RETURN_IF_ERROR(AdoptData(std::move(setup), datasets, data, source));
  Inputs inputs{std::move(source), std::move(datasets)};
  const data::Dataset& train = inputs.datasets.train;
  SW_ASSIGN_OR_RETURN(
      std::unique_ptr<nn::LanguageModel> network,
      BuildModel(config, inputs.source.config, data.length(),
                 train.packs() ? nn::Row::kPacked : nn::Row::kSequence));
  if (config.lora.rank > 0) {
    SW_RETURN_IF_ERROR(AttachAdapters(config, *network, inputs.source));
    // They stay with the base, from which a merge takes them.
    inputs.source.carried.clear();
  }
  inputs.model = WithObjective(config, ObjectiveOf(train), std::move(network));

  inputs.warnings = inputs.source.config.warnings();
  std::ranges::move(
      DataWarnings(inputs.datasets, trains ? "training samples" : "samples"),
      std::back_inserter(inputs.warnings));
  std::ranges::move(AdapterWarnings(config, *inputs.model),
                    std::back_inserter(inputs.warnings));
  if (data.has_text && trains && DepartsFromQwen(inputs.source)) {
    inputs.warnings.emplace_back(
        "AutoTokenizer in transformers 5 splits text in Qwen's way for any "
        "qwen2 model, "
        "and this tokenizer does not; load the export's with "
        "PreTrainedTokenizerFast");
  }
  inputs.format = saved_format;
  inputs.resolved_data = std::move(data);
  inputs.steps = config.engine.steps;
  if (trains) {
    SW_ASSIGN_OR_RETURN(inputs.steps, CountSteps(config, train));
  }
  SW_ASSIGN_OR_RETURN(inputs.typical_rows,
                      train.TypicalRows(SamplerOf(config, train)));
  SW_ASSIGN_OR_RETURN(inputs.facts, Describe(config, inputs));
  return inputs;
}

}  // namespace

data::Sampler SamplerOf(const Config& config, const data::Dataset& train) {
  return {train.samples(), config.engine.batch.global, config.data.shuffle,
          config.engine.seed, train.Mixture()};
}

absl::StatusOr<std::unique_ptr<nn::LanguageModel>> BuildModel(
    const Config& config, const hf::ModelConfig& model, int64_t length,
    nn::Row row) {
  const absl::Status fits = model.CheckLength(length, row);
  if (!fits.ok()) return Invalid("data.sequence_length ", fits.message());
  std::unique_ptr<nn::LanguageModel> built = model.Build(length, row);
  if (config.lora.rank > 0) {
    SW_RETURN_IF_ERROR(AddAdapters(config, *built));
    return built;
  }
  for (const std::string& glob : config.model.freeze) {
    const absl::Status status = built->Freeze(glob, kNoCallSite);
    if (status.ok()) continue;
    return Invalid("model.freeze: ", status.message(),
                   model.is_tied() && glob.find("lm_head") != std::string::npos
                       ? "; this model's head is tied to its embedding"
                       : "");
  }
  if (std::ranges::all_of(built->parameters(), &nn::Parameter::frozen)) {
    return Invalid(
        "model.freeze leaves every parameter frozen, so nothing can train");
  }
  return built;
}

absl::StatusOr<Inputs> AgreeOnInputs(const Config& given, InputUse use,
                                     Job& job,
                                     const SavedDataFormat& saved_format) {
  constexpr std::string_view kPurpose = "opening the model and the data";
  absl::StatusOr<Inputs> inputs = Open(given, use, saved_format);
  const absl::Status status = WithKeyOrigin(given, inputs.status());
  SW_RETURN_IF_ERROR(job.Agree(kPurpose, status));
  SW_RETURN_IF_ERROR(status);
  SW_RETURN_IF_ERROR(
      job.Compare(kPurpose, config::FactsForRanks(inputs->facts)));
  if (use == InputUse::kEvaluation) return inputs;
  absl::StatusOr<Job::Facts> sums =
      ChecksumInputs(inputs->source, inputs->datasets, job);
  SW_RETURN_IF_ERROR(WithKeyOrigin(given, sums.status()));
  inputs->facts.merge(*sums);
  return inputs;
}

EngineOptions OptionsFor(const Config& given, const Inputs& inputs) {
  EngineOptions options = given.engine;
  options.quantize = given.model.quantize;
  options.steps = inputs.steps;
  options.batch.typical = inputs.typical_rows;
  return options;
}

}  // namespace shardwright::trainer

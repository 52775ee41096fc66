#include "shardwright/app/trainer/inputs.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>

#include "absl/strings/str_format.h"
#include "shardwright/app/config/compare.h"
#include "shardwright/app/trainer/checksums.h"
#include "shardwright/app/trainer/model_source.h"
#include "shardwright/app/trainer/process.h"
#include "shardwright/app/trainer/run_folder.h"
#include "shardwright/app/trainer/tokenizers.h"
#include "shardwright/app/trainer/tokenizing_progress.h"
#include "shardwright/base/status.h"
#include "shardwright/data/sampler.h"
#include "shardwright/engine/checkpoint/manifest.h"

namespace shardwright::trainer {
namespace {

// The fingerprint reads only the start of each tensor, so every process can
// afford it.
absl::StatusOr<std::string> Fingerprint(const hf::ModelSource& source) {
  constexpr int64_t kSampleSize = 1024;
  if (!source.weights) return "fresh weights";
  checkpoint::FileRecord sum;
  for (const io::TensorSpec& tensor : source.config.Tensors()) {
    std::vector<float> values(std::min(kSampleSize, Elements(tensor.shape)));
    SW_RETURN_IF_ERROR(source.weights(tensor.name, 0, values));
    sum.Add({reinterpret_cast<const char*>(values.data()),
             values.size() * sizeof(float)});
  }
  return absl::StrFormat("weights with fingerprint %08x", sum.crc32c);
}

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
  const data::Datasets& datasets = inputs.datasets;
  SW_ASSIGN_OR_RETURN(facts["data.train"], datasets.train.Fingerprint());
  if (datasets.validation) {
    SW_ASSIGN_OR_RETURN(facts["data.validation"],
                        datasets.validation->Fingerprint());
  }
  return facts;
}

// Resolves the `auto` values in `data`, and gives `source` the tokenizer's
// files.
absl::StatusOr<data::Datasets> OpenData(const std::string& output_dir,
                                        InputUse use, data::Version version,
                                        Config::Data& data,
                                        hf::ModelSource& source) {
  absl::StatusOr<ChosenTokenizer> chosen =
      ChooseTokenizer(data.tokenizer, source, version);
  SW_RETURN_IF_ERROR(WithContext(chosen.status(), "data.tokenizer"));
  const bool appends = data.append_eos.value_or(chosen->end_token.has_value());
  const data::Encoding encoding{source.config.vocab_size(), chosen->tokenizer,
                                appends ? chosen->end_token : std::nullopt,
                                TokenizingProgress(), version};
  std::vector<std::string> train;
  for (const Config::DataSource& entry : data.train)
    train.push_back(entry.files);
  data::DataOptions options{train,
                            data.validation.files,
                            data.validation.fraction,
                            {data.length(), source.config.balances_experts()}};
  options.outputs = OutputsOf(output_dir);
  if (!data.sequence_length) {
    // One stray sample must not make every row enormous.
    constexpr int64_t kLongest = 8192;
    options.max_length =
        std::min(kLongest, source.config.positions().value_or(kLongest));
  }
  const auto open = [&]() -> absl::StatusOr<data::Datasets> {
    if (use == InputUse::kTraining)
      return data::OpenDatasets(options, encoding);
    SW_ASSIGN_OR_RETURN(data::Dataset only,
                        data::OpenForEvaluation(options, encoding));
    return data::Datasets{std::move(only)};
  };
  SW_ASSIGN_OR_RETURN(data::Datasets datasets, open());

  data.sequence_length = datasets.train.sequence_length();
  data.has_text = datasets.has_text();
  data.ends_texts = datasets.ends_texts();
  if (data.has_text) data.tokenizer = chosen->name;
  // Ready tokens came from the model's tokenizer as the user's tools read it,
  // so then its files stay as they are.
  if (data.has_text || chosen->replaces)
    source.companions = std::move(chosen->files);
  if (const std::optional<int32_t> id = chosen->end_token;
      id && *id < source.config.vocab_size()) {
    hf::AdoptEndToken(*id, chosen->replaces, source);
  }
  if (data.ends_texts) {
    if (appends && !chosen->end_token) {
      return Invalid("data.append_eos: the tokenizer (", chosen->name,
                     ") has no token that ends a text");
    }
    data.append_eos = appends;
  }
  return datasets;
}

void NoteLostSamples(std::string_view what, const data::Dataset& dataset,
                     int64_t length, std::vector<std::string>& warnings) {
  const data::Counts counts = dataset.counts();
  if (counts.truncated > 0) {
    warnings.push_back(
        absl::StrCat(counts.truncated, " of ", counts.samples, " ", what,
                     " are truncated to data.sequence_length (", length, ")"));
  }
  if (counts.idle > 0) {
    warnings.push_back(absl::StrCat(counts.idle, " of ", counts.samples, " ",
                                    what, " have no unmasked target"));
  }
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
  SW_ASSIGN_OR_RETURN(hf::ModelSource source, OpenModelSource(config.model));
  // The model is checked first, since opening the data may take long.
  SW_RETURN_IF_ERROR(
      BuildModel(config, source.config, data.length(), nn::Row::kSequence)
          .status());
  SW_ASSIGN_OR_RETURN(
      data::Datasets datasets,
      OpenData(config.output.dir, use, saved_format.version, data, source));
  Inputs inputs{std::move(source), std::move(datasets)};
  const data::Dataset& train = inputs.datasets.train;
  SW_ASSIGN_OR_RETURN(
      inputs.model,
      BuildModel(config, inputs.source.config, data.length(),
                 train.packs() ? nn::Row::kPacked : nn::Row::kSequence));

  inputs.warnings = inputs.source.config.warnings();
  const int64_t length = data.length();
  NoteLostSamples(use == InputUse::kTraining ? "training samples" : "samples",
                  train, length, inputs.warnings);
  if (inputs.datasets.validation) {
    NoteLostSamples("validation samples", *inputs.datasets.validation, length,
                    inputs.warnings);
  }
  if (const auto& shared = inputs.datasets.shared; !shared.empty()) {
    inputs.warnings.push_back(absl::StrCat(
        "data.train names ", shared.front(),
        ", which is in data.validation too, so that loss is of data that the "
        "model has seen"));
  }
  if (data.has_text && use == InputUse::kTraining &&
      DepartsFromQwen(inputs.source)) {
    inputs.warnings.emplace_back(
        "AutoTokenizer in transformers 5 splits text in Qwen's way for any "
        "qwen2 model, "
        "and this tokenizer does not; load the export's with "
        "PreTrainedTokenizerFast");
  }
  inputs.version = saved_format.version;
  inputs.resolved_data = std::move(data);
  inputs.steps = config.engine.steps;
  if (use == InputUse::kTraining) {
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
          config.engine.seed};
}

absl::StatusOr<std::unique_ptr<nn::LanguageModel>> BuildModel(
    const Config& config, const hf::ModelConfig& model, int64_t length,
    nn::Row row) {
  const absl::Status fits = model.CheckLength(length, row);
  if (!fits.ok()) return Invalid("data.sequence_length ", fits.message());
  std::unique_ptr<nn::LanguageModel> built = model.Build(length, row);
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
  options.steps = inputs.steps;
  options.batch.typical = inputs.typical_rows;
  return options;
}

}  // namespace shardwright::trainer

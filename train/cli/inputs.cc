#include "shardwright/train/cli/inputs.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>

#include "absl/strings/str_format.h"
#include "shardwright/base/status.h"
#include "shardwright/train/checkpoint/manifest.h"
#include "shardwright/train/cli/model_export.h"
#include "shardwright/train/cli/process.h"
#include "shardwright/train/cli/reading_progress.h"
#include "shardwright/train/cli/signals.h"
#include "shardwright/train/cli/tokenizers.h"
#include "shardwright/train/data/sampler.h"

namespace shardwright::cli {
namespace {

// It reads the start of each tensor, so its cost does not grow with them.
absl::StatusOr<std::string> Fingerprint(const hf::ModelSource& source) {
  constexpr int64_t kSampleSize = 1024;
  if (!source.weights) return "fresh weights";
  checkpoint::FileRecord sum;
  for (const hf::TensorSpec& tensor : source.config.Tensors()) {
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
  for (const char* key :
       {"model.config", "data.validation", "data.tokenizer", "memory.disk.path",
        "compile.dump", "machine", "output.dir"}) {
    facts.erase(key);
  }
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

absl::StatusOr<data::Datasets> OpenData(Config::Data& data, Use use,
                                        hf::ModelSource& source) {
  const absl::StatusOr<ChosenTokenizer> chosen =
      ChooseTokenizer(data.tokenizer, source.folder, source.companions);
  SW_RETURN_IF_ERROR(WithContext(chosen.status(), "data.tokenizer"));
  if (chosen->end_token) {
    hf::AdoptEndToken(*chosen->end_token,
                      chosen->tokenizer->Decode(*chosen->end_token),
                      chosen->replaces, source);
  }
  const bool appends = data.append_eos.value_or(chosen->end_token.has_value());
  const data::Encoding encoding{source.config.vocab_size(), chosen->tokenizer,
                                appends ? chosen->end_token : std::nullopt,
                                ReadingProgress()};
  const data::DataOptions options{
      data.train,
      data.validation.files,
      data.validation.fraction,
      {data.sequence_length, source.config.balances_experts()}};
  const auto open = [&]() -> absl::StatusOr<data::Datasets> {
    if (use == Use::kTraining) return data::OpenDatasets(options, encoding);
    SW_ASSIGN_OR_RETURN(data::Dataset only,
                        data::OpenForEvaluation(options, encoding));
    return data::Datasets{std::move(only)};
  };
  SW_ASSIGN_OR_RETURN(data::Datasets datasets, open());

  data.has_text = datasets.has_text();
  data.has_text_samples = datasets.has_text_samples();
  if (data.has_text) data.tokenizer = chosen->name;
  if (data.has_text_samples) {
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

absl::Status CountSteps(const data::Dataset& train, Config& config) {
  if (!config.epochs) return absl::OkStatus();
  const data::Sampler sampler = SamplerOf(config, train);
  const double steps =
      *config.epochs * static_cast<double>(sampler.StepsPerEpoch());
  if (steps > 1e15)
    return Invalid("epochs is ", *config.epochs,
                   ", which is too many steps to count");
  // 1.1 epochs of 10 steps are 11, though the product is a little more.
  config.engine.steps = static_cast<int64_t>(std::ceil(steps * (1 - 1e-15)));
  config.epochs.reset();
  return absl::OkStatus();
}

absl::StatusOr<Inputs> Open(Config& config, Use use) {
  SW_ASSIGN_OR_RETURN(hf::ModelSource source,
                      hf::OpenModel({config.model.from, config.model.config}));
  const bool tokenizer_was_given = config.data.tokenizer.has_value();
  // Before the data, which may take long.
  SW_RETURN_IF_ERROR(
      BuildModel(config, source.config, nn::Row::kSequence).status());
  SW_ASSIGN_OR_RETURN(data::Datasets datasets,
                      OpenData(config.data, use, source));
  Inputs inputs{std::move(source), std::move(datasets)};
  const data::Dataset& train = inputs.datasets.train;
  SW_ASSIGN_OR_RETURN(
      inputs.model,
      BuildModel(config, inputs.source.config,
                 train.packs() ? nn::Row::kPacked : nn::Row::kSequence));

  inputs.warnings = inputs.source.config.warnings();
  const int64_t length = config.data.sequence_length;
  NoteLostSamples(use == Use::kTraining ? "training samples" : "samples", train,
                  length, inputs.warnings);
  if (inputs.datasets.validation) {
    NoteLostSamples("validation samples", *inputs.datasets.validation, length,
                    inputs.warnings);
  }
  if (config.data.has_text && !tokenizer_was_given &&
      config.data.tokenizer == Config::kBytes) {
    if (auto doubt = DoubtBytes(inputs.source))
      inputs.warnings.push_back(*std::move(doubt));
  }
  inputs.counts_epochs = config.epochs.has_value();
  if (use == Use::kTraining) SW_RETURN_IF_ERROR(CountSteps(train, config));
  SW_ASSIGN_OR_RETURN(config.engine.batch.typical,
                      train.TypicalRows(SamplerOf(config, train)));
  if (!config.output.export_type) {
    config.output.export_type = ExportOf(inputs.source.weight_type);
  }
  SW_ASSIGN_OR_RETURN(inputs.facts, Describe(config, inputs));
  return inputs;
}

}  // namespace

data::Sampler SamplerOf(const Config& config, const data::Dataset& train) {
  return {train.samples(), config.engine.batch.global, config.data.shuffle,
          config.engine.seed};
}

absl::StatusOr<std::unique_ptr<nn::LanguageModel>> BuildModel(
    const Config& config, const hf::ModelConfig& model, nn::Row row) {
  const absl::Status fits = model.CheckLength(config.data.sequence_length);
  if (!fits.ok()) return Invalid("data.sequence_length ", fits.message());
  std::unique_ptr<nn::LanguageModel> built =
      model.Build(config.data.sequence_length, row);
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

absl::StatusOr<Inputs> AgreeOnInputs(Config& config, Use use, Job& job) {
  constexpr std::string_view kPurpose = "opening the model and the data";
  absl::StatusOr<Inputs> inputs = Open(config, use);
  const absl::Status status = Locate(config, inputs.status());
  SW_RETURN_IF_ERROR(CheckStop(job));
  SW_RETURN_IF_ERROR(job.Agree(kPurpose, status));
  SW_RETURN_IF_ERROR(status);
  SW_RETURN_IF_ERROR(job.Compare(kPurpose, inputs->facts));
  return inputs;
}

}  // namespace shardwright::cli

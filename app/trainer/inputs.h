// The model and the data of a run, and what tells one run from another.

#ifndef SHARDWRIGHT_APP_TRAINER_INPUTS_H_
#define SHARDWRIGHT_APP_TRAINER_INPUTS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/app/config/config.h"
#include "shardwright/comm/job.h"
#include "shardwright/data/dataset.h"
#include "shardwright/models/hf/source.h"
#include "shardwright/nn/language_model.h"

namespace shardwright::trainer {

// For an evaluation, `datasets.train` is what it evaluates.
enum class Use : uint8_t { kTraining, kEvaluation };

// How a run that is being resumed has read its data so far.
struct Precedent {
  data::Version version = data::Version::kLatest;
  std::optional<int64_t> sequence_length;
};

struct Inputs {
  hf::ModelSource source;
  data::Datasets datasets;
  std::unique_ptr<nn::LanguageModel> model;
  std::vector<std::string> warnings;
  data::Version version = data::Version::kLatest;
  bool counts_epochs = false;  // Whether `steps` was worked out from `epochs`.
  // The config's settings, with the model and the data described by their
  // content, since a path may differ from one machine or day to the next.
  Job::Facts facts;
};

data::Sampler SamplerOf(const Config& config, const data::Dataset& train);

// The model at the config's length, with model.freeze applied.
absl::StatusOr<std::unique_ptr<nn::LanguageModel>> BuildModel(
    const Config& config, const hf::ModelConfig& model, nn::Row row);

// Every process checks them, and resolves the keys of `config` that depend on
// them. Processes that see different ones are refused.
absl::StatusOr<Inputs> AgreeOnInputs(Config& config, Use use, Job& job,
                                     const Precedent& precedent = {});

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_INPUTS_H_

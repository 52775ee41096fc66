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
#include "shardwright/app/trainer/data_setup.h"
#include "shardwright/comm/job.h"
#include "shardwright/data/datasets.h"
#include "shardwright/models/hf/source.h"
#include "shardwright/nn/language_model.h"

namespace shardwright::trainer {

// For an evaluation, `datasets.train` is what it evaluates.
enum class InputUse : uint8_t { kTraining, kEvaluation };

struct Inputs {
  hf::ModelSource source;
  data::Datasets datasets;
  std::unique_ptr<nn::Model> model;  // The network, with its objective.
  std::vector<std::string> warnings;
  SavedDataFormat format;
  // These are the settings that only the model and the data can resolve.
  Config::Data resolved_data;
  int64_t steps = 0;  // It is `steps`, or what `epochs` comes to.
  std::vector<int64_t> typical_rows;  // See EngineOptions::Batch::typical.
  // The config's settings, with the model and the data described by their
  // content, since a path may differ from one machine or day to the next.
  Job::Facts facts;
};

data::Sampler SamplerOf(const Config& config, const data::Dataset& train);

// Builds the model for rows of `length` tokens, with model.freeze or the
// `lora` section applied.
absl::StatusOr<std::unique_ptr<nn::LanguageModel>> BuildModel(
    const Config& config, const hf::ModelConfig& model, int64_t length,
    nn::Row row);

// Opens and checks the model and the data. Every process calls it, and
// processes that see different inputs are refused.
absl::StatusOr<Inputs> AgreeOnInputs(const Config& given, InputUse use,
                                     Job& job,
                                     const SavedDataFormat& saved_format = {});

// Returns the options with which to compile an engine for these inputs.
EngineOptions OptionsFor(const Config& given, const Inputs& inputs);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_INPUTS_H_

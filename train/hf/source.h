#ifndef SHARDWRIGHT_TRAIN_HF_SOURCE_H_
#define SHARDWRIGHT_TRAIN_HF_SOURCE_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/train/engine/engine.h"
#include "shardwright/train/hf/config.h"
#include "shardwright/train/hf/weight_type.h"

namespace shardwright::hf {

// A config's `model` section. At least one member must be given.
struct ModelOptions {
  // A Hugging Face folder, or a config.json for fresh weights.
  std::string from;
  std::vector<ConfigField> config;
};

// What a run starts from.
struct ModelSource {
  ModelConfig config;
  // For Engine::Compile. Null where the weights are to be drawn fresh.
  WeightSource weights;
  // The type that holds most of the weights; fp32 for fresh ones.
  WeightType weight_type = WeightType::kF32;
  // The tokenizer and generation files beside config.json, by name. They are
  // read at once, so the source's folder may go away during a long run.
  std::map<std::string, std::string> companions;
  // Whether those hold a vocabulary, so that tokens are not bytes.
  bool has_tokenizer = false;
};

// Reads the config and the headers of the weight files, and checks that those
// hold exactly the model's parameters. The values are read later, in pieces.
absl::StatusOr<ModelSource> OpenModel(const ModelOptions& options);

}  // namespace shardwright::hf

#endif  // SHARDWRIGHT_TRAIN_HF_SOURCE_H_

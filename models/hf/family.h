// The kinds of model that a config.json can describe.

#ifndef SHARDWRIGHT_MODELS_HF_FAMILY_H_
#define SHARDWRIGHT_MODELS_HF_FAMILY_H_

#include <cstdint>
#include <limits>
#include <memory>
#include <string_view>
#include <vector>

#include "shardwright/io/json.h"
#include "shardwright/ir/limits.h"
#include "shardwright/models/hf/config.h"
#include "shardwright/models/hf/config_fields.h"
#include "shardwright/models/hf/model_family.h"

namespace shardwright::hf {

// Far above any published model, and low enough that no count overflows.
inline constexpr int64_t kMaxVocabulary = 1 << 24;
inline constexpr int64_t kMaxWidth = 1 << 17;
inline constexpr int64_t kMaxMlpWidth = 1 << 20;
inline constexpr int64_t kMaxLayers = 1024;
inline constexpr int64_t kMaxHeads = 1024;
inline constexpr int64_t kMaxInt = std::numeric_limits<int32_t>::max();

inline constexpr int64_t kMaxExpertCount = kMaxGroups;

struct Family {
  std::string_view model_type;
  std::string_view class_name;  // In transformers.
  // Its defaults are those of transformers.
  Architecture (*read)(ConfigFields& fields);
  std::string_view positions_field = "max_position_embeddings";
  // Files that hold the decoder alone leave this out of their names.
  std::string_view prefix = "model.";
  std::string_view embedding = "model.embed_tokens.weight";
  const ModelFamily* custom = nullptr;  // In place of `read`.
};

// The built-in ones, Llama first, and then those that were registered.
std::vector<const Family*> Families();

Architecture ReadLlama(ConfigFields& fields);
Architecture ReadMistral(ConfigFields& fields);
Architecture ReadMixtral(ConfigFields& fields);
Architecture ReadQwen2(ConfigFields& fields);
Architecture ReadQwen3(ConfigFields& fields);
Architecture ReadGpt2(ConfigFields& fields);

Architecture ReadCustom(const ModelFamily& family, ConfigFields& fields);
std::unique_ptr<nn::LanguageModel> BuildCustom(const ModelFamily& family,
                                               const CustomConfig& config,
                                               int64_t length, nn::Row row);

// The fields that the model's function depends on.
io::Json Describe(const nn::LlamaConfig& config);
io::Json Describe(const nn::Gpt2Config& config);
io::Json Describe(const CustomConfig& config);

}  // namespace shardwright::hf

#endif  // SHARDWRIGHT_MODELS_HF_FAMILY_H_

#ifndef SHARDWRIGHT_MODELS_HF_CONFIG_H_
#define SHARDWRIGHT_MODELS_HF_CONFIG_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/io/safetensors.h"
#include "shardwright/ir/dtype.h"
#include "shardwright/models/family/config_field.h"
#include "shardwright/models/family/family.h"

namespace shardwright::hf {

inline constexpr std::string_view kConfigFile = "config.json";

class ConfigDocument;

// A config.json that describes a model we compute exactly as transformers does.
class ModelConfig {
 public:
  // Reads the file `path`, unless that is empty, and applies `overrides` in
  // order. Absent fields take the defaults of transformers.
  static absl::StatusOr<ModelConfig> Read(
      const std::string& path, std::span<const ConfigField> overrides);

  const ModelFamily& family() const { return *family_; }

  int64_t vocab_size() const { return vocab_size_; }
  bool is_tied() const;
  // Whether the loss has a term for the load on experts.
  bool balances_experts() const { return traits_.balances_experts; }
  // The longest sequence, if the config sets one.
  std::optional<int64_t> positions() const;
  // An error continues a sentence that begins with what the length is of.
  absl::Status CheckLength(int64_t length, nn::Row row) const;

  // A message for each override that has no effect, and any other doubt.
  const std::vector<std::string>& warnings() const { return warnings_; }

  std::unique_ptr<nn::LanguageModel> Build(
      int64_t length, nn::Row row = nn::Row::kSequence) const;

  // The fields that the model's function depends on, with their values.
  std::map<std::string, std::string> Fields() const { return identity_; }

  // The model's parameters, in its order. StoredParts says how files hold them.
  std::vector<io::TensorSpec> Tensors() const;

  // For a field that only ToJson shows, such as eos_token_id.
  void SetField(const ConfigField& field);

  // The config.json for weights stored as `type`. It keeps the source's other
  // fields, and means the same to transformers 4 and 5.
  std::string ToJson(DType type) const;

 private:
  ModelConfig() = default;

  const ModelFamily* family_ = nullptr;
  // The fields before the family read them, for it to read again in Build.
  std::shared_ptr<const ConfigDocument> given_;
  int64_t vocab_size_ = 0;
  ModelTraits traits_;
  std::map<std::string, std::string> identity_;
  std::vector<std::string> warnings_;
  std::string fields_;  // A JSON object.
};

}  // namespace shardwright::hf

#endif  // SHARDWRIGHT_MODELS_HF_CONFIG_H_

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
#include "shardwright/models/hf/quantization.h"

namespace shardwright::hf {

inline constexpr std::string_view kConfigFile = "config.json";

class ConfigDocument;

// A config.json that describes a model we compute exactly as transformers does.
// For a multimodal wrapper that is its text model, to whose fields the
// overrides apply.
class ModelConfig {
 public:
  // Reads the file `path`, unless that is empty, and applies `overrides` in
  // order. Absent fields take the defaults of transformers.
  static absl::StatusOr<ModelConfig> Read(
      const std::string& path, std::span<const ConfigField> overrides);

  const ModelFamily& family() const { return *family_; }

  int64_t vocab_size() const { return vocab_size_; }
  bool is_tied() const;
  // Whether the model lies inside a wrapper, which ToJson then describes.
  bool is_wrapped() const { return !wrapper_.empty(); }
  // Whether a wrapper's head is tied unless its files hold one that differs
  // from the embedding. Published configs are often wrong about it, so
  // transformers too lets the files decide.
  bool files_decide_tie() const { return files_decide_tie_; }
  // How the files beside the config hold the weights.
  const Quantization& quantization() const { return quantization_; }
  // Whether the loss has a term for the load on experts.
  bool balances_experts() const { return traits_.balances_experts; }
  // Whether tokens after a sample's last target change its loss.
  bool counts_tokens() const {
    return traits_.balances_experts || traits_.counts_tokens;
  }
  // The longest sequence, if the config sets one.
  std::optional<int64_t> positions() const;
  // An error continues a sentence that begins with what the length is of.
  absl::Status CheckLength(int64_t length, nn::Row row) const;
  // The same for the context of generation.
  absl::Status CheckContext(int64_t length) const;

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

  // Makes it the config of the text model alone.
  void DropWrapper() { wrapper_.clear(); }

  // The config.json for weights stored as `type`. It keeps the source's other
  // fields, and means the same to transformers 4 and 5.
  std::string ToJson(DType type) const;

 private:
  ModelConfig() = default;

  static absl::StatusOr<ModelConfig> ReadText(ConfigDocument fields);
  static absl::StatusOr<ModelConfig> ReadWrapped(
      const ModelFamily& family, const std::string& path,
      std::span<const ConfigField> overrides);

  const ModelFamily* family_ = nullptr;
  // The fields before the family read them, for it to read again in Build.
  std::shared_ptr<const ConfigDocument> given_;
  int64_t vocab_size_ = 0;
  ModelTraits traits_;
  std::map<std::string, std::string> identity_;
  std::vector<std::string> warnings_;
  std::string fields_;   // A JSON object.
  std::string wrapper_;  // The JSON object around it, if there is one.
  bool files_decide_tie_ = false;
  Quantization quantization_;
};

}  // namespace shardwright::hf

#endif  // SHARDWRIGHT_MODELS_HF_CONFIG_H_

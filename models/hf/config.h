#ifndef SHARDWRIGHT_MODELS_HF_CONFIG_H_
#define SHARDWRIGHT_MODELS_HF_CONFIG_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/io/safetensors.h"
#include "shardwright/ir/dtype.h"
#include "shardwright/nn/gpt2.h"
#include "shardwright/nn/llama.h"

namespace shardwright::hf {

inline constexpr std::string_view kConfigFile = "config.json";

// One field of a config.json, given outside the file.
struct ConfigField {
  std::string name;
  std::string json;    // Its value, as JSON text.
  std::string origin;  // Opens an error about it, such as "run.yaml:4".
};

// Of a family that the program has registered.
struct CustomConfig {
  int64_t vocab_size = 0;
  bool tie_word_embeddings = false;  // It ties weights by using them twice.
  std::string fields;                // A JSON object of those that it reads.
};

using Architecture =
    std::variant<nn::LlamaConfig, nn::Gpt2Config, CustomConfig>;

struct Family;

// A config.json that describes a model we compute exactly as transformers does.
class ModelConfig {
 public:
  // Reads the file `path`, unless that is empty, and applies `overrides` in
  // order. Absent fields take the defaults of transformers.
  static absl::StatusOr<ModelConfig> Read(
      const std::string& path, std::span<const ConfigField> overrides);

  const Family& family() const { return *family_; }
  // For any built-in family but GPT-2.
  const nn::LlamaConfig& llama() const {
    return std::get<nn::LlamaConfig>(architecture_);
  }

  int64_t vocab_size() const;
  bool is_tied() const;
  // Whether the loss has a term for the load on experts.
  bool balances_experts() const;
  // The longest sequence, if the config sets one.
  std::optional<int64_t> positions() const { return positions_; }
  // An error continues a sentence that begins with what the length is of.
  absl::Status CheckLength(int64_t length, nn::Row row) const;

  // A message for each override that has no effect, and any other doubt.
  const std::vector<std::string>& warnings() const { return warnings_; }

  std::unique_ptr<nn::LanguageModel> Build(
      int64_t length, nn::Row row = nn::Row::kSequence) const;

  // The fields that the model's function depends on, with their values.
  std::map<std::string, std::string> Fields() const;

  // The tensors that a folder of this model holds, in the model's order.
  std::vector<io::TensorSpec> Tensors() const;

  // For a field that only ToJson shows, such as eos_token_id.
  void SetField(const ConfigField& field);

  // The config.json for weights stored as `type`. It keeps the source's other
  // fields, and means the same to transformers 4 and 5.
  std::string ToJson(DType type) const;

 private:
  ModelConfig() = default;

  const Family* family_ = nullptr;
  Architecture architecture_;
  std::optional<int64_t> positions_;
  std::vector<std::string> warnings_;
  std::string fields_;  // A JSON object.
};

}  // namespace shardwright::hf

#endif  // SHARDWRIGHT_MODELS_HF_CONFIG_H_

#ifndef SHARDWRIGHT_TRAIN_HF_CONFIG_H_
#define SHARDWRIGHT_TRAIN_HF_CONFIG_H_

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/nn/llama.h"
#include "shardwright/train/hf/safetensors.h"
#include "shardwright/train/hf/weight_type.h"

namespace shardwright::hf {

inline constexpr std::string_view kConfigFile = "config.json";

// One field of a config.json, given outside the file.
struct ConfigField {
  std::string name;
  std::string json;    // Its value, as JSON text.
  std::string origin;  // Opens an error about it, such as "run.yaml:4".
};

// A config.json that describes a Llama we compute exactly as transformers does.
class ModelConfig {
 public:
  // Reads the file `path`, unless that is empty, and applies `overrides` in
  // order. Absent fields take the defaults of transformers.
  static absl::StatusOr<ModelConfig> Read(
      const std::string& path, std::span<const ConfigField> overrides);

  const nn::LlamaConfig& llama() const { return llama_; }

  // The fields that the model's function depends on, with their values.
  std::map<std::string, std::string> Fields() const;

  // The tensors that a folder of this model holds, in the model's order.
  std::vector<TensorSpec> Tensors() const;

  // The config.json for weights stored as `type`. It keeps the source's other
  // fields, and means the same to transformers 4 and 5.
  std::string ToJson(WeightType type) const;

 private:
  ModelConfig() = default;

  nn::LlamaConfig llama_;
  std::string fields_;  // A JSON object.
};

}  // namespace shardwright::hf

#endif  // SHARDWRIGHT_TRAIN_HF_CONFIG_H_

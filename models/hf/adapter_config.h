// What a PEFT folder says of its adapter and of the model that it adapts.

#ifndef SHARDWRIGHT_MODELS_HF_ADAPTER_CONFIG_H_
#define SHARDWRIGHT_MODELS_HF_ADAPTER_CONFIG_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/models/family/config_field.h"
#include "shardwright/models/hf/companions.h"
#include "shardwright/nn/lora.h"

namespace shardwright::hf {

// It has what adapter_config.json has no field for. PEFT warns of any field
// there that it does not know.
inline constexpr const char* kAdapterBaseFile = "adapter_base.json";

// The model that an adapter was trained on. Any member may be empty.
struct AdapterBase {
  std::string name;      // A path, or a repository on the hub.
  std::string revision;  // Of the repository.
  // The rest are from kAdapterBaseFile.
  std::vector<ConfigField> config;  // They override the base's config.json.
  std::string fingerprint;
  bool is_nf4 = false;
  std::optional<uint64_t> seed;  // The base's weights were drawn from it.
};

struct AdapterConfig {
  nn::LoraOptions lora;
  // Whether other options leave out some of the layers that the targets name.
  bool is_narrowed = false;
  bool fan_in_fan_out = false;
  AdapterBase base;
  // Whether the files name the layers as a multimodal wrapper does. The targets
  // here have the text model's names all the same.
  bool is_wrapped = false;
};

// Refuses, by its name, any option that makes the adapter other than plain
// LoRA, and any unknown option that is set.
absl::StatusOr<AdapterConfig> ReadAdapterConfig(
    const std::filesystem::path& folder);

// Returns the files that ReadAdapterConfig reads. The targets of a wrapped
// adapter must be whole paths.
Companions AdapterConfigFiles(const AdapterConfig& config);

}  // namespace shardwright::hf

#endif  // SHARDWRIGHT_MODELS_HF_ADAPTER_CONFIG_H_

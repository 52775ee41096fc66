// The weights of a LoRA adapter, as PEFT stores them and as they change a
// model.

#ifndef SHARDWRIGHT_MODELS_HF_ADAPTER_H_
#define SHARDWRIGHT_MODELS_HF_ADAPTER_H_

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/io/safetensors.h"
#include "shardwright/models/hf/adapter_config.h"
#include "shardwright/models/hf/config.h"

namespace shardwright::hf {

inline constexpr const char* kAdapterWeights = "adapter_model.safetensors";
// A tensor there is named by this and its parameter's name.
inline constexpr std::string_view kPeftPrefix = "base_model.model.";

struct Adapter {
  AdapterConfig config;
  std::vector<io::TensorSpec> tensors;  // They have their parameters' names.
  io::TensorSource weights;             // It is null for a new adapter.
};

// Whether the folder has an adapter_config.json, and no whole model's weights.
bool IsAdapterFolder(const std::filesystem::path& folder);

// Reads the config and the header of the weights.
absl::StatusOr<Adapter> OpenAdapter(const std::filesystem::path& folder);

// Refuses an adapter unless it has both matrices, in their shapes, for just the
// layers of `model` that it targets. Its targets then name exactly those.
absl::Status FitAdapter(const ModelConfig& model, Adapter& adapter);

// Returns the adapter that AddLora gave `model` under `lora`, without a base or
// weights. Its targets name the same layers to PEFT, whose all-linear would
// take in experts too.
absl::StatusOr<Adapter> DescribeAdapter(nn::Module& model,
                                        const nn::LoraOptions& lora);

// Returns the adapter as PEFT needs it for a multimodal wrapper. Its targets
// are whole paths, as their ends would name layers of the vision tower too.
Adapter InsideWrapper(Adapter adapter);

// Returns the weights `base` of `model`, with a fitted adapter's product added
// in fp32 to each piece as it is read.
io::TensorSource MergeAdapter(const ModelConfig& model, io::TensorSource base,
                              const Adapter& adapter);

}  // namespace shardwright::hf

#endif  // SHARDWRIGHT_MODELS_HF_ADAPTER_H_

// The weight files of a Hugging Face folder: one safetensors file, or several
// and an index.

#ifndef SHARDWRIGHT_MODELS_HF_WEIGHTS_H_
#define SHARDWRIGHT_MODELS_HF_WEIGHTS_H_

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/io/safetensors.h"

namespace shardwright::hf {

inline constexpr std::string_view kSingleFile = "model.safetensors";
inline constexpr std::string_view kIndexFile = "model.safetensors.index.json";
// transformers applies the adapter of a folder that has this file.
inline constexpr const char* kAdapterConfig = "adapter_config.json";

// The tensors of all of a folder's files. It must have some.
absl::StatusOr<io::StoredTensors> OpenWeights(
    const std::filesystem::path& folder);

// The files that the folder's kIndexFile names, which need not be there.
absl::StatusOr<std::vector<std::string>> ListIndexedFiles(
    const std::filesystem::path& folder);

// Whether WriteWeights could give a file this name.
bool IsWeightFile(const std::string& name);

// Splits `tensors` into files of at most `max_file_bytes` of values. A larger
// tensor has a file to itself.
absl::Status WriteWeights(const std::filesystem::path& folder,
                          std::span<const io::TensorSpec> tensors, DType type,
                          const io::TensorSource& values,
                          int64_t max_file_bytes);

}  // namespace shardwright::hf

#endif  // SHARDWRIGHT_MODELS_HF_WEIGHTS_H_

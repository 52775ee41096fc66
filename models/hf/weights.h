// The weight files of a Hugging Face folder: one file, or several and an index.

#ifndef SHARDWRIGHT_MODELS_HF_WEIGHTS_H_
#define SHARDWRIGHT_MODELS_HF_WEIGHTS_H_

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/io/safetensors.h"
#include "shardwright/io/torch_file.h"

namespace shardwright::hf {

inline constexpr std::string_view kSingleFile = "model.safetensors";
inline constexpr std::string_view kIndexFile = "model.safetensors.index.json";
// transformers applies the adapter of a folder that has this file.
inline constexpr const char* kAdapterConfig = "adapter_config.json";

// A way to store the weights.
struct WeightFormat {
  std::string_view single_file;
  std::string_view index_file;
  absl::StatusOr<io::RawTensors> (*open)(const std::string& path);
};

// They are in the order in which transformers looks.
inline constexpr std::array kWeightFormats = {
    WeightFormat{kSingleFile, kIndexFile, io::OpenRawSafetensors},
    WeightFormat{"pytorch_model.bin", "pytorch_model.bin.index.json",
                 io::OpenTorchFile}};

// Whether the folder has the single file or the index of any format.
bool HasWeights(const std::filesystem::path& folder);

// The tensors of all of a folder's files. It must have some.
absl::StatusOr<io::RawTensors> OpenWeights(const std::filesystem::path& folder);

// The files that an index names, which need not be there.
absl::StatusOr<std::vector<std::string>> ListIndexedFiles(
    const std::filesystem::path& index);

// Whether WriteWeights could give a file this name.
bool IsWeightFile(const std::string& name);

// Splits `tensors` into files of at most `max_file_bytes` of values. A larger
// tensor has a file to itself.
absl::Status WriteWeights(const std::filesystem::path& folder,
                          const std::vector<io::EncodedTensor>& tensors,
                          int64_t max_file_bytes);

}  // namespace shardwright::hf

#endif  // SHARDWRIGHT_MODELS_HF_WEIGHTS_H_

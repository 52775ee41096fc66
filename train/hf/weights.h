// The weight files of a Hugging Face folder: one safetensors file, or several
// and an index.

#ifndef SHARDWRIGHT_TRAIN_HF_WEIGHTS_H_
#define SHARDWRIGHT_TRAIN_HF_WEIGHTS_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/train/hf/safetensors.h"

namespace shardwright::hf {

// The tensors of all of a folder's files, or nothing if it has no weights.
// Weights in any other form are an error, so that they are never passed over.
absl::StatusOr<std::optional<StoredTensors>> OpenWeights(
    const std::filesystem::path& folder);

// Splits `tensors` into files of at most `max_file_bytes` of values. A larger
// tensor has a file to itself.
absl::Status WriteWeights(const std::filesystem::path& folder,
                          std::span<const TensorSpec> tensors, WeightType type,
                          const WeightSource& values, int64_t max_file_bytes);

}  // namespace shardwright::hf

#endif  // SHARDWRIGHT_TRAIN_HF_WEIGHTS_H_

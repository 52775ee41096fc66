#ifndef SHARDWRIGHT_TRAIN_HF_STORED_NAMES_H_
#define SHARDWRIGHT_TRAIN_HF_STORED_NAMES_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "shardwright/train/hf/config.h"
#include "shardwright/train/hf/safetensors.h"

namespace shardwright::hf {

inline constexpr std::string_view kHead = "lm_head.weight";

// Gives `stored` the names of the model's parameters, whichever version of
// transformers saved them, and drops what follows from the config.
absl::StatusOr<StoredTensors> AsParameters(const ModelConfig& config,
                                           const StoredTensors& stored);

}  // namespace shardwright::hf

#endif  // SHARDWRIGHT_TRAIN_HF_STORED_NAMES_H_

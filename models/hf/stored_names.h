#ifndef SHARDWRIGHT_MODELS_HF_STORED_NAMES_H_
#define SHARDWRIGHT_MODELS_HF_STORED_NAMES_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "shardwright/io/safetensors.h"
#include "shardwright/models/hf/config.h"

namespace shardwright::hf {

inline constexpr std::string_view kHead = "lm_head.weight";

// Gives `stored` the names of the model's parameters, whichever version of
// transformers saved them, and drops what follows from the config.
absl::StatusOr<io::StoredTensors> AsParameters(const ModelConfig& config,
                                               const io::StoredTensors& stored);

}  // namespace shardwright::hf

#endif  // SHARDWRIGHT_MODELS_HF_STORED_NAMES_H_

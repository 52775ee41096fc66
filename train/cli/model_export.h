// Writing a Hugging Face folder, from a run or from a checkpoint.

#ifndef SHARDWRIGHT_TRAIN_CLI_MODEL_EXPORT_H_
#define SHARDWRIGHT_TRAIN_CLI_MODEL_EXPORT_H_

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "shardwright/train/config/config.h"
#include "shardwright/train/engine/engine.h"
#include "shardwright/train/hf/source.h"

namespace shardwright::cli {

Config::Export ExportOf(hf::WeightType type);
// Empty for `none`.
std::optional<hf::WeightType> TypeOf(Config::Export type);
// Empty unless it is "fp32", "bf16" or "fp16".
std::optional<hf::WeightType> TypeNamed(std::string_view name);

// Every process calls it, and the leader writes. Weights too large for the type
// are written in fp32, with a warning.
absl::Status ExportEngine(Engine& engine, const hf::ModelSource& source,
                          const std::filesystem::path& folder,
                          hf::WeightType type);

// `shardwright export`. `checkpoint` may also be a run's folder or its
// checkpoints/, for the newest there. With no `type`, the run's is used.
absl::Status ExportCheckpoint(const std::string& checkpoint,
                              const std::string& folder,
                              std::optional<hf::WeightType> type,
                              bool overwrite);

}  // namespace shardwright::cli

#endif  // SHARDWRIGHT_TRAIN_CLI_MODEL_EXPORT_H_

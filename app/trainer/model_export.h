// Writing a Hugging Face folder, from a run or from a checkpoint.

#ifndef SHARDWRIGHT_APP_TRAINER_MODEL_EXPORT_H_
#define SHARDWRIGHT_APP_TRAINER_MODEL_EXPORT_H_

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "shardwright/app/config/config.h"
#include "shardwright/engine/checkpoint/checkpoint.h"
#include "shardwright/engine/engine.h"
#include "shardwright/models/hf/source.h"

namespace shardwright::trainer {

// Returns the export type that `auto` stands for. A run that computes in a
// wider type than the loaded weights' learns in steps that their type would
// round away.
Config::Export ChooseExport(DType loaded, DType compute);
// Whether weights of this type are less exact than those that the run used.
bool LosesPrecision(Config::Export type, DType compute);
// Returns the type that a resolved config exports in, or nothing for `none`.
std::optional<DType> ExportTypeOf(const Config& resolved);
// Returns nothing unless `name` is "fp32", "bf16" or "fp16".
std::optional<DType> TypeNamed(std::string_view name);

// Copies to NAME.replaced each config, tokenizer or template in `folder` that
// an export would change or drop.
absl::Status BackUpEditedFiles(const hf::ModelSource& source, DType type,
                               const std::filesystem::path& folder);

// Every process calls it, and the leader writes. Weights too large for the type
// are written in fp32, with a warning.
absl::Status ExportEngine(Engine& engine, const hf::ModelSource& source,
                          const std::filesystem::path& folder, DType type);
// Does the same with the weights of a checkpoint.
absl::Status ExportSaved(const Checkpoint& checkpoint, Job& job,
                         const hf::ModelSource& source,
                         const std::filesystem::path& folder, DType type);

// The arguments of `shardwright export`, with paths as they were typed.
struct ExportRequest {
  // This may also be a run's folder or its checkpoints/, for the newest there,
  // or the best if the run has finished with checkpoint.best. To merge, it may
  // be a PEFT folder.
  std::string checkpoint;
  std::string folder;
  // Without it, the run's is used, and a merged model is fp32.
  std::optional<DType> type;
  bool overwrite = false;
  bool merge = false;
  // The model to merge into, in place of the one that the adapter names.
  std::optional<std::string> base;
};

absl::Status ExportCheckpoint(const ExportRequest& request);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_MODEL_EXPORT_H_

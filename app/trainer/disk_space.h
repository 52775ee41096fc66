// What the disk can hold of a run, worked out before step 1.

#ifndef SHARDWRIGHT_APP_TRAINER_DISK_SPACE_H_
#define SHARDWRIGHT_APP_TRAINER_DISK_SPACE_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "shardwright/app/config/config.h"
#include "shardwright/engine/engine.h"
#include "shardwright/models/hf/source.h"

namespace shardwright::trainer {

// `beside` is the bytes of other files that are yet to be written.
absl::Status CheckSpaceForModel(const hf::ModelSource& source, DType type,
                                const std::filesystem::path& folder,
                                int64_t beside = 0);

// The checkpoints that a run can afford.
struct CheckpointSpace {
  int64_t keep = 0;  // This many of the newest stay, beside the best.
  // Whether a new one fits beside the last, so that the run can save as it
  // goes.
  bool replaces = true;
  bool holds_one = true;
  // It is set if fewer checkpoints fit than the config asks for.
  std::string warning;
};

// Every process calls it, with the model's `type` unless none is exported. It
// refuses a run whose model does not fit, or whose checkpoint.every or
// checkpoint.best cannot be met.
absl::StatusOr<CheckpointSpace> CheckDiskSpace(const Config& config,
                                               const hf::ModelSource& source,
                                               std::optional<DType> type,
                                               const Engine& engine);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_DISK_SPACE_H_

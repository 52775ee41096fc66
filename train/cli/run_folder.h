// What a run leaves under output.dir.

#ifndef SHARDWRIGHT_TRAIN_CLI_RUN_FOLDER_H_
#define SHARDWRIGHT_TRAIN_CLI_RUN_FOLDER_H_

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/train/cli/step_record.h"
#include "shardwright/train/config/config.h"
#include "shardwright/train/engine/engine.h"

namespace shardwright::cli {

std::filesystem::path ModelFolder(const Config& config);
// Whether the run writes a model there.
bool Exports(const Config& config);

// Keeps other runs out of a folder, until it is destroyed or the process ends.
class FolderLock {
 public:
  FolderLock() = default;
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

  // Refuses a folder that another run holds. It does nothing if this has the
  // lock already, or if there is no such folder yet.
  absl::Status Take(const std::filesystem::path& folder);

 private:
  int descriptor_ = -1;
};

enum class FolderState : uint8_t {
  kFree,      // It holds no model.
  kReplace,   // It holds one, and output.overwrite is set.
  kFinished,  // It holds the results of this very config.
};

// Takes the lock, and refuses a folder where the run would destroy something.
// It changes nothing.
absl::StatusOr<FolderState> InspectFolder(const Config& config,
                                          FolderLock& lock);

// Makes the folder and inspects it, since another run may have come first.
absl::StatusOr<FolderState> ClaimFolder(const Config& config, FolderLock& lock);

// Writes config.yaml, metrics.jsonl and summary.json. The summary is removed
// first and written last, so it is there only if the run finished.
class RunLog {
 public:
  // In a folder that was claimed.
  static absl::StatusOr<RunLog> Start(const Config& resolved);

  // The line is in the file when this returns.
  absl::Status Append(const StepRecord& record);

  // After at least one step.
  absl::Status Finish(const PlanSummary& plan);

 private:
  explicit RunLog(std::filesystem::path folder) : folder_(std::move(folder)) {}

  absl::Status CheckMetrics() const;

  std::filesystem::path folder_;
  std::ofstream metrics_;
  std::vector<double> step_seconds_;
  StepResult last_;
};

}  // namespace shardwright::cli

#endif  // SHARDWRIGHT_TRAIN_CLI_RUN_FOLDER_H_

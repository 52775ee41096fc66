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

enum class FolderState : uint8_t {
  kFree,      // It holds no model.
  kReplace,   // It holds one, and output.overwrite is set.
  kFinished,  // It holds the model of this very config.
};

// Refuses a folder where the run would destroy something. It changes nothing.
absl::StatusOr<FolderState> InspectFolder(const Config& config);

// Writes config.yaml, metrics.jsonl and summary.json. The summary is removed
// first and written last, so it is there only if the run finished.
class RunLog {
 public:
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

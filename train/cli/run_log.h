#ifndef SHARDWRIGHT_TRAIN_CLI_RUN_LOG_H_
#define SHARDWRIGHT_TRAIN_CLI_RUN_LOG_H_

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/train/cli/step_record.h"
#include "shardwright/train/config/config.h"
#include "shardwright/train/report/tensorboard.h"

namespace shardwright::cli {

// Writes config.yaml, metrics.jsonl, tensorboard/, trace/ and summary.json. The
// summary is removed first and written last, so it is there only if the run
// finished.
class RunLog {
 public:
  // In a folder that was claimed. The lines of the first `steps` steps stay.
  static absl::StatusOr<RunLog> Start(const Config& resolved, int64_t steps);

  // Of the last of those lines: all that it says, if it is there.
  const std::optional<StepRecord>& resumed() const { return resumed_; }
  // Adds to that line, before any other is appended.
  absl::Status AddValidation(double loss);

  // The line is in the file when this returns.
  absl::Status Append(const StepRecord& record);
  absl::Status WriteTrace(int64_t step, const Timeline& timeline) const;
  // Makes the lines so far durable, as a checkpoint's will be.
  absl::Status Sync() const;

  absl::Status Finish(const PlanSummary& plan);

 private:
  explicit RunLog(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // Cuts the file back to `steps` steps, and opens it.
  absl::Status Reopen(int64_t steps, std::optional<double> validation_loss);
  absl::Status CheckMetrics() const;

  std::filesystem::path folder_;
  std::ofstream metrics_;
  std::optional<report::EventFile> events_;
  std::vector<double> step_seconds_;
  std::optional<StepRecord> resumed_;
  std::optional<StepResult> last_;  // That this process took.
};

}  // namespace shardwright::cli

#endif  // SHARDWRIGHT_TRAIN_CLI_RUN_LOG_H_

#ifndef SHARDWRIGHT_APP_TRAINER_RUN_LOG_H_
#define SHARDWRIGHT_APP_TRAINER_RUN_LOG_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/app/config/config.h"
#include "shardwright/app/report/tensorboard.h"
#include "shardwright/app/trainer/step_record.h"
#include "shardwright/app/trainer/validation_history.h"
#include "shardwright/comm/job.h"
#include "shardwright/io/append_log.h"

namespace shardwright::trainer {

// Writes config.yaml, metrics.jsonl, tensorboard/, trace/ and summary.json. The
// summary is removed first and written last, so it is there only if the run
// finished. Once it has started, a log that cannot be written gets a warning,
// and catches up when it can.
class RunLog {
 public:
  // How a run ended.
  struct Ending {
    int64_t steps = 0;
    bool stopped_early = false;
    int64_t tokens = 0;
    int64_t model_step = 0;  // The step whose weights are the run's result.
    std::optional<StepRecord> last;
    ValidationHistory history;
  };

  // Starts the log in a folder that the run has claimed. The lines of the first
  // `steps` steps stay.
  static absl::StatusOr<RunLog> Start(const Config& resolved, int64_t steps);

  // Returns the record of the step that the run resumed from, if the log has
  // it.
  const std::optional<StepRecord>& resumed() const { return resumed_; }
  // Adds a validation loss to that step's line. It must precede any Append.
  void AddValidation(const ValidationLoss& validation);

  void Append(const StepRecord& record);
  void WriteTrace(int64_t step, const Timeline& timeline);
  // Makes the lines so far durable, as a checkpoint's will be.
  void Sync();

  // `inputs` say which model and data the run had.
  absl::Status Finish(const Ending& ending, const PlanSummary& plan,
                      const Job::Facts& inputs);

 private:
  explicit RunLog(const std::filesystem::path& folder);

  // Cuts the file back to `steps` steps.
  void Rewind(int64_t steps);
  void AddScalars(int64_t step, const report::EventFile::Scalars& scalars);
  void WarnOnFailure(const absl::Status& status);

  std::filesystem::path folder_;
  io::AppendLog metrics_;
  std::optional<report::EventFile> events_;
  std::set<std::string> failures_;  // These failures have been warned of.
  std::string resumed_line_;
  int64_t resumed_offset_ = 0;
  std::vector<double> step_seconds_;
  std::optional<StepRecord> resumed_;
  // This is the last step that this process took.
  std::optional<StepResult> last_;
};

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_RUN_LOG_H_

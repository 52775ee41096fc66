// What a run leaves under output.dir.

#ifndef SHARDWRIGHT_APP_TRAINER_RUN_FOLDER_H_
#define SHARDWRIGHT_APP_TRAINER_RUN_FOLDER_H_

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/app/config/config.h"
#include "shardwright/engine/checkpoint/series.h"
#include "shardwright/models/hf/model_folder.h"

namespace shardwright::trainer {

inline constexpr std::string_view kConfigFile = "config.yaml";
inline constexpr std::string_view kMetricsFile = "metrics.jsonl";
inline constexpr std::string_view kSummaryFile = "summary.json";
inline constexpr std::string_view kNativeFile = "native.yaml";
inline constexpr std::string_view kReferenceFile = "reference.scores";
inline constexpr std::string_view kModelFolder = "model";
inline constexpr std::string_view kAdapterFolder = "adapter";
inline constexpr std::string_view kKeptFolder = "kept";
inline constexpr std::string_view kTraceFolder = "trace";
inline constexpr std::string_view kTensorBoardFolder = "tensorboard";
// These are the parts of summary.json that a later command reads.
inline constexpr const char* kFinalSection = "final";
inline constexpr const char* kStepsField = "steps";
inline constexpr const char* kModelStepField = "model_step";
// Tells a run's config.yaml from one that a person wrote.
inline constexpr std::string_view kConfigHeader =
    "# Written by `shardwright train`. Training from it repeats the run.";

CheckpointSeries CheckpointsOf(const std::filesystem::path& run_folder);
// A run with adapters writes those in place of a model.
hf::FolderKind ExportKind(const Config& config);
std::filesystem::path ModelFolder(const Config& config);
// Returns the ModelFolder of the run that last used `run_folder`.
std::filesystem::path ModelFolderIn(const std::filesystem::path& run_folder);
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

struct FolderState {
  enum Verdict : uint8_t {
    kFresh,     // Nothing there is in the way, or output.overwrite is set.
    kResume,    // The checkpoints there may be this run's.
    kFinished,  // It holds the results of these very settings.
  };

  Verdict verdict = kFresh;
  bool has_model = false;
  // This is the length of the finished run in the folder, or 0.
  int64_t finished_steps = 0;
};

// The files and folders that a run writes.
std::vector<std::filesystem::path> OutputsOf(
    const std::filesystem::path& run_folder);

// The steps that the finished run in the folder took, or 0.
int64_t FinishedSteps(const std::filesystem::path& run_folder);
// The step that the finished run in the folder exported or would have, or 0.
int64_t FinishedModelStep(const std::filesystem::path& run_folder);

// Whether metrics.jsonl has a line for the step.
bool HasLogged(const std::filesystem::path& run_folder, int64_t step);

// Whether a run has written its config there.
bool IsRunFolder(const std::filesystem::path& folder);

// Takes the lock, and refuses a folder where a run of `steps` steps would
// destroy something. It changes nothing.
absl::StatusOr<FolderState> InspectFolder(const Config& config, int64_t steps,
                                          FolderLock& lock);

// Makes the folder and inspects it, since another run may have come first.
absl::StatusOr<FolderState> ClaimFolder(const Config& config, int64_t steps,
                                        FolderLock& lock);

// Returns the error that refuses a folder for the reason `what`.
absl::Status OverwriteError(std::string_view what);

// Writes native.yaml for a run that imports configs: the same run in one file.
absl::Status WriteNativeConfig(const Config& given);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_RUN_FOLDER_H_

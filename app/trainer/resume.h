// A run's checkpoints: what they hold beside the engine's state, and whether a
// command continues them.

#ifndef SHARDWRIGHT_APP_TRAINER_RESUME_H_
#define SHARDWRIGHT_APP_TRAINER_RESUME_H_

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/app/trainer/inputs.h"
#include "shardwright/app/trainer/run.h"
#include "shardwright/app/trainer/run_folder.h"
#include "shardwright/data/sampler.h"
#include "shardwright/engine/checkpoint/saver.h"
#include "shardwright/engine/checkpoint/series.h"

namespace shardwright::trainer {

// Where a run starts.
struct StartPoint {
  std::optional<Checkpoint> checkpoint;  // A fresh run has no checkpoint.
  data::Position position;
  int64_t tokens = 0;
  ValidationHistory history;
  // These damaged checkpoints are later than `checkpoint`.
  std::vector<CheckpointSeries::Damaged> damaged;
  // Each note names a changed setting.
  std::vector<std::string> notes;

  int64_t step() const {
    return checkpoint ? checkpoint->manifest().counts.steps : 0;
  }
};

// Returns the passes over `train` that lead to `position`.
double EpochsAt(const data::Position& position, const data::Dataset& train);

// Returns the history that a run on these inputs goes on with. It starts anew,
// with a note, if the validation data has changed.
ValidationHistory HistoryFor(const Inputs& inputs, const StartPoint& start);

// Returns how the run in output.dir read its data, if it has checkpoints.
absl::StatusOr<SavedDataFormat> FindSavedDataFormat(const Config& config,
                                                    Job& job);

// Finds the newest whole checkpoint, and changes nothing. One of another model,
// optimizer or data is refused. With output.overwrite, that or any change to
// what is learned starts afresh instead.
absl::StatusOr<StartPoint> FindStartPoint(const Config& config,
                                          const Inputs& inputs,
                                          const FolderState& state, Job& job);

// Sets aside damaged checkpoints and those of a run that is being replaced. The
// leader calls it once nothing can refuse the run.
absl::Status PrepareCheckpointFolder(const Config& config,
                                     const StartPoint& start);

// Returns what the run's summary, or else its newest checkpoint, says of its
// model and data. It is empty if neither says anything.
Job::Facts RecordedInputs(const std::filesystem::path& run_folder);

// Refuses inputs that are not those of the finished run in output.dir.
absl::Status CheckSameContent(const Config& config, const Inputs& inputs);

// Returns an adapter's base, of which a checkpoint has only the checksums.
std::set<std::string> OmittedFromCheckpoints(const Inputs& inputs);

CheckpointExtras ExtrasOf(const Run& run);

// Returns the model that ExtrasOf described, without its weights. The
// checkpoint is in `options.from`.
absl::StatusOr<hf::ModelSource> ModelOf(hf::ModelOptions options,
                                        const checkpoint::Manifest& manifest);
// Adds the checkpoint's files that belong in hf::kTemplateFolder.
absl::Status ReadSavedTemplates(const std::filesystem::path& folder,
                                const checkpoint::Manifest& manifest,
                                hf::Companions& companions);
// Returns the name of the type that the checkpoint's run exports in, or "".
std::string SavedExportType(const Checkpoint& checkpoint);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_RESUME_H_

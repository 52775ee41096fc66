// A run's checkpoints as the model that another command starts from.

#ifndef SHARDWRIGHT_APP_TRAINER_SAVED_MODEL_H_
#define SHARDWRIGHT_APP_TRAINER_SAVED_MODEL_H_

#include <filesystem>

#include "absl/status/statusor.h"
#include "shardwright/models/hf/source.h"

namespace shardwright::trainer {

// For a run's folder, returns its model if it has finished, and otherwise its
// newest checkpoint. For a folder of checkpoints, returns the newest. Any other
// path stands for itself.
absl::StatusOr<std::filesystem::path> ChooseSavedModel(
    const std::filesystem::path& path);

// Opens the checkpoint in `options.from` as OpenModel opens a folder. To give
// it weights, this reads every file against its checksum.
absl::StatusOr<hf::ModelSource> OpenCheckpointModel(hf::ModelOptions options,
                                                    bool with_weights);

// Whether ChooseSavedModel would return an adapter's folder or checkpoint.
bool LeadsToAdapter(const std::filesystem::path& path);

// These two read a PEFT folder, or a checkpoint of an adapter.
absl::StatusOr<hf::Adapter> OpenSavedAdapter(
    const std::filesystem::path& folder, bool with_weights);
absl::StatusOr<hf::Companions> ReadSavedCompanions(
    const std::filesystem::path& folder);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_SAVED_MODEL_H_

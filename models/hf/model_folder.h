// Putting a model into a folder that may hold other things.

#ifndef SHARDWRIGHT_MODELS_HF_MODEL_FOLDER_H_
#define SHARDWRIGHT_MODELS_HF_MODEL_FOLDER_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace shardwright::hf {

// What an export puts in a folder. A PEFT folder has its own config and
// weights, and the same companions.
enum class FolderKind : uint8_t { kModel, kAdapter };

// The paths in `folder` that an export may have written: its config, weights
// and companions.
std::vector<std::string> ListModelFiles(const std::filesystem::path& folder,
                                        FolderKind kind = FolderKind::kModel);

// Whether it has its config and all its weight files.
bool HoldsWholeModel(const std::filesystem::path& folder,
                     FolderKind kind = FolderKind::kModel);

// Refuses a folder that cannot take a model, or whose other files would spoil
// it. It need not exist, and may be a link or a mount point.
absl::Status CheckModelFolder(const std::filesystem::path& folder,
                              FolderKind kind = FolderKind::kModel);

// Has `fill` write a model into an empty folder, and then puts that model in
// place of the one in `folder`. All other files there stay. If only that last
// step fails, the error says where the new model is.
absl::Status ReplaceModel(
    const std::filesystem::path& folder,
    const std::function<absl::Status(const std::filesystem::path&)>& fill,
    FolderKind kind = FolderKind::kModel);

}  // namespace shardwright::hf

#endif  // SHARDWRIGHT_MODELS_HF_MODEL_FOLDER_H_

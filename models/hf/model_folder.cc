#include "shardwright/models/hf/model_folder.h"

#include <algorithm>
#include <system_error>

#include "shardwright/base/status.h"
#include "shardwright/io/json.h"
#include "shardwright/io/output.h"
#include "shardwright/models/hf/adapter.h"
#include "shardwright/models/hf/companions.h"
#include "shardwright/models/hf/config.h"
#include "shardwright/models/hf/weights.h"

namespace shardwright::hf {
namespace {

namespace fs = std::filesystem;

// Whether exchanging the whole folder, which is atomic, would lose anything.
bool HoldsOtherFiles(const fs::path& folder, FolderKind kind) {
  const std::vector<std::string> own = ListModelFiles(folder, kind);
  std::error_code error;
  for (const fs::path& path : fs::recursive_directory_iterator(folder, error)) {
    const std::string name = path.lexically_relative(folder);
    if (name != kTemplateFolder && std::ranges::count(own, name) == 0) {
      return true;
    }
  }
  return fs::is_regular_file(folder, error);
}

// The config goes first and comes last, so that a mix of two models never
// loads.
absl::Status MoveFiles(const fs::path& from, const fs::path& to,
                       FolderKind kind) {
  std::error_code error;
  for (const std::string& name : ListModelFiles(to, kind)) {
    if (!error) fs::remove(to / name, error);
  }
  std::vector<std::string> names = ListModelFiles(from, kind);
  std::ranges::reverse(names);
  for (const std::string& name : names) {
    if (!error) fs::create_directories((to / name).parent_path(), error);
    if (!error) fs::rename(from / name, to / name, error);
  }
  if (error)
    return Internal("cannot write ", to.native(), ": ", error.message());
  return io::Sync(to);
}

}  // namespace

std::vector<std::string> ListModelFiles(const fs::path& folder,
                                        FolderKind kind) {
  std::vector<std::string> names = ListCompanions(folder);
  std::error_code error;
  for (const fs::path& path : fs::directory_iterator(folder, error)) {
    const std::string name = path.filename();
    const bool of_model = kind == FolderKind::kModel;
    if (name == (of_model ? kConfigFile : kAdapterConfig))
      names.insert(names.begin(), name);
    if (of_model ? IsWeightFile(name)
                 : name == kAdapterWeights || name == kAdapterBaseFile) {
      names.push_back(name);
    }
  }
  return names;
}

bool HoldsWholeModel(const fs::path& folder, FolderKind kind) {
  if (kind == FolderKind::kAdapter) return OpenAdapter(folder).ok();
  std::error_code error;
  return fs::exists(folder / kConfigFile, error) && OpenWeights(folder).ok();
}

absl::Status CheckModelFolder(const fs::path& folder, FolderKind kind) {
  SW_RETURN_IF_ERROR(io::CheckWritable(io::FollowLinks(folder)));
  std::error_code error;
  if (kind == FolderKind::kAdapter) {
    if (!HasWeights(folder) &&
        std::ranges::none_of(ListModelFiles(folder), IsWeightFile))
      return absl::OkStatus();
    return Invalid(folder.native(),
                   " holds a model, to which transformers would apply the new "
                   "adapter; move it away");
  }
  if (fs::exists(folder / kAdapterConfig, error)) {
    return Invalid(folder.native(),
                   " holds an adapter, which transformers would apply to the "
                   "new model; move it away");
  }
  const fs::path config = folder / kConfigFile;
  if (!fs::exists(config, error)) return absl::OkStatus();
  const io::Json fields = io::ReadJsonObject(config).value_or(io::Json());
  if (fields.contains("model_type") || fields.contains("hidden_size")) {
    return absl::OkStatus();
  }
  return Invalid(config.native(), " is not a model's; move it away");
}

absl::Status ReplaceModel(
    const fs::path& folder,
    const std::function<absl::Status(const fs::path&)>& fill, FolderKind kind) {
  const fs::path target = io::FollowLinks(folder);
  std::error_code error;
  const bool in_place = fs::exists(target, error) &&
                        (io::IsMountPoint(target) ||
                         !io::CheckWritable(target.parent_path()).ok() ||
                         fs::equivalent(target, ".", error));
  // In place, nothing outside the folder is touched.
  const fs::path name = in_place ? target / "model" : target;
  const fs::path staged = io::StagedFolder::PathFor(name);
  SW_ASSIGN_OR_RETURN(io::StagedFolder staging, io::StagedFolder::Create(name));
  SW_RETURN_IF_ERROR(fill(staged));
  // Asked only now, since files may have come while the model was written.
  absl::Status status = in_place || HoldsOtherFiles(target, kind)
                            ? MoveFiles(staged, target, kind)
                            : staging.Commit();
  if (status.ok()) return status;
  staging.Keep();
  return Internal(status.message(), "; the new model is in ", staged.native(),
                  ", so move its files into place before the next export");
}

}  // namespace shardwright::hf

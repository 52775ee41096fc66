#include "shardwright/app/trainer/kept_models.h"

#include <algorithm>
#include <chrono>
#include <climits>
#include <future>
#include <optional>
#include <string_view>
#include <system_error>
#include <utility>

#include "shardwright/app/trainer/heartbeat.h"
#include "shardwright/app/trainer/process.h"
#include "shardwright/app/trainer/run_folder.h"
#include "shardwright/base/status.h"
#include "shardwright/data/cache/digest.h"
#include "shardwright/engine/checkpoint/series.h"
#include "shardwright/io/input.h"
#include "shardwright/io/output.h"
#include "shardwright/models/hf/model_folder.h"

namespace shardwright::trainer {
namespace {

namespace fs = std::filesystem;

// This file of a kept model has the path that it was taken from.
constexpr std::string_view kOriginFile = "origin.txt";

// A model is named by its folder, or for fresh weights by its config.json.
fs::path FolderOfModel(const fs::path& path) {
  return path.has_filename() && path.filename() != hf::kConfigFile
             ? path
             : path.parent_path();
}

std::string InOtherFolder(const fs::path& path, const fs::path& folder) {
  return path.filename() == hf::kConfigFile ? folder / hf::kConfigFile : folder;
}

// A model that another run keeps counts too, so that the user may delete that
// run.
bool IsOutputOfRun(const fs::path& folder) {
  const fs::path parent = folder.parent_path();
  const std::string name = folder.filename();
  const bool is_export =
      name == kModelFolder || name == kAdapterFolder ||
      name.starts_with(absl::StrCat(kModelFolder, "-step-")) ||
      name.starts_with(absl::StrCat(kAdapterFolder, "-step-"));
  return (is_export && IsRunFolder(parent)) || IsCheckpoint(folder) ||
         (parent.filename() == kKeptFolder &&
          IsRunFolder(parent.parent_path()));
}

std::vector<std::string> FilesToKeep(const fs::path& folder) {
  std::vector<std::string> names;
  if (IsCheckpoint(folder)) {
    std::error_code error;
    for (const fs::path& path : fs::directory_iterator(folder, error)) {
      if (fs::is_regular_file(path, error) && path.filename() != kOriginFile)
        names.push_back(path.filename());
    }
  } else {
    names = hf::ListModelFiles(folder, hf::IsAdapterFolder(folder)
                                           ? hf::FolderKind::kAdapter
                                           : hf::FolderKind::kModel);
  }
  std::ranges::sort(names);
  return names;
}

// The name changes whenever a file of the folder does.
std::string KeptName(const fs::path& folder) {
  data::Digest digest;
  digest.AddField(folder.native());
  for (const std::string& name : FilesToKeep(folder)) {
    std::error_code error;
    digest.AddField(absl::StrCat(
        name, " ", fs::file_size(folder / name, error), " ",
        fs::last_write_time(folder / name, error).time_since_epoch().count()));
  }
  const std::string name = folder.filename();
  constexpr size_t kDigits = 12;
  return absl::StrCat(folder.parent_path().filename() == kKeptFolder
                          ? name.substr(0, name.rfind('-'))
                          : name,
                      "-", digest.Hex().substr(0, kDigits));
}

// A run replaces its weights by renaming, which leaves a link alone. People
// edit the other files in place, so those are copied.
absl::Status KeepFile(const fs::path& from, const fs::path& to) {
  std::error_code error;
  fs::create_directories(to.parent_path(), error);
  if (from.extension() == ".safetensors") {
    fs::create_hard_link(io::FollowLinks(from), to, error);
    if (!error) return absl::OkStatus();
  }
  if (fs::copy_file(from, to, error)) return io::Sync(to);
  return Internal("cannot copy ", from.native(), " to ",
                  to.parent_path().native(), ": ", error.message());
}

absl::Status KeepFolder(const fs::path& origin, const fs::path& kept) {
  if (std::error_code error; fs::exists(kept, error)) return absl::OkStatus();
  const Heartbeat heartbeat("Copying " + origin.native());
  SW_ASSIGN_OR_RETURN(io::StagedFolder staging, io::StagedFolder::Create(kept));
  const fs::path staged = io::StagedFolder::PathFor(kept);
  for (const std::string& name : FilesToKeep(origin))
    SW_RETURN_IF_ERROR(KeepFile(origin / name, staged / name));
  if (KeptName(origin) != kept.filename()) {
    return Invalid(origin.native(),
                   " changed while this run was starting; run this command "
                   "again");
  }
  SW_RETURN_IF_ERROR(
      io::WriteFile(staged / kOriginFile, origin.native() + "\n"));
  SW_RETURN_IF_ERROR(staging.Commit());
  Log(absl::StrCat("Keeping ", origin.native(), " as it is now in ",
                   kept.native(), ", since this run's result needs it"));
  return absl::OkStatus();
}

}  // namespace

KeptModels::KeptModels(const Config& given, Inputs& inputs)
    : root_(fs::path(given.output.dir) / kKeptFolder), model_(given.model) {
  std::optional<hf::Adapter>& adapter = inputs.source.adapter;
  if (!adapter && !inputs.datasets.train.has_pairs()) return;
  model_.from = Keep(model_.from);
  model_.adapter = Keep(model_.adapter);
  if (!adapter) return;
  std::string& base = adapter->config.base.name;
  const std::string kept_base = Keep(base);
  if (kept_base == base) return;
  base = kept_base;
  // A loaded adapter still names the origin, so the config must name the base.
  if (model_.from != base) model_.adapter = std::exchange(model_.from, base);
}

std::string KeptModels::Keep(const std::string& path) {
  const fs::path origin = FolderOfModel(path);
  if (!origin.is_absolute()) return path;
  if (std::error_code error;
      fs::equivalent(origin.parent_path(), root_, error)) {
    was_kept_ = true;
    return path;
  }
  if (!IsOutputOfRun(origin) && !IsOutputOfRun(io::FollowLinks(origin)))
    return path;
  auto folder = std::ranges::find(folders_, origin, &Folder::origin);
  if (folder == folders_.end())
    folder = folders_.insert(folder, {origin, root_ / KeptName(origin)});
  return InOtherFolder(path, folder->kept);
}

absl::Status KeptModels::Write(Job& job) const {
  constexpr std::string_view kPurpose = "keeping the first weights";
  std::future<absl::Status> written = std::async(std::launch::async, [&] {
    for (const auto& [origin, kept] : folders_) {
      if (job.leads()) SW_RETURN_IF_ERROR(KeepFolder(origin, kept));
    }
    return absl::OkStatus();
  });
  SW_RETURN_IF_ERROR(WaitWithAll(job, kPurpose, [&](auto time) {
    return written.wait_for(time) == std::future_status::ready;
  }));
  return job.Agree(kPurpose, WithContext(written.get(), "output.dir"));
}

std::string FollowKeptModel(const std::string& path, const fs::path& inside) {
  const fs::path folder = FolderOfModel(path);
  if (folder.parent_path().filename() != kKeptFolder) return path;
  // An adapter is one level inside its run's folder, and a checkpoint two.
  const fs::path start = FolderOfModel(inside);
  for (const fs::path& run :
       {start, start.parent_path(), start.parent_path().parent_path()}) {
    const fs::path kept = run / kKeptFolder / folder.filename();
    if (std::error_code error; fs::exists(kept / kOriginFile, error))
      return InOtherFolder(path, kept);
  }
  return path;
}

std::string OriginOfKeptModel(const std::string& path) {
  const fs::path folder = FolderOfModel(path);
  if (folder.parent_path().filename() != kKeptFolder) return path;
  std::string origin =
      io::ReadText(folder / kOriginFile, PATH_MAX).value_or("");
  if (!origin.ends_with('\n')) return path;
  origin.pop_back();
  return InOtherFolder(path, origin);
}

}  // namespace shardwright::trainer

#include "shardwright/engine/checkpoint/series.h"

#include <algorithm>
#include <functional>
#include <set>
#include <sstream>
#include <system_error>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "shardwright/base/status.h"
#include "shardwright/io/output.h"

namespace shardwright {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "step-";
constexpr std::string_view kReplaced = ".replaced";

// Files that someone has put into a checkpoint stay, and so do those of one
// whose manifest cannot say which are ours.
absl::Status RemoveCheckpoint(const fs::path& folder) {
  const absl::StatusOr<checkpoint::Manifest> manifest =
      Checkpoint::ReadManifest(folder);
  std::set<std::string> own = {std::string(checkpoint::kManifestFile)};
  if (manifest.ok()) {
    for (const checkpoint::FileRecord& file : manifest->files)
      own.insert(file.name);
  }
  std::vector<fs::path> ours;
  bool has_others = false;
  std::error_code error;
  for (const fs::path& path : fs::directory_iterator(folder, error)) {
    const std::string name = path.filename();
    if (own.contains(name) ||
        (name.starts_with("rank-") && name.ends_with(".safetensors"))) {
      ours.push_back(path);
    } else {
      has_others = true;
    }
  }
  if (!has_others) return io::RemoveFolder(folder);
  for (const fs::path& path : ours) fs::remove(path, error);
  return absl::OkStatus();
}

}  // namespace

bool IsCheckpoint(const fs::path& folder) {
  std::error_code error;
  return fs::exists(folder / checkpoint::ShardFile(0), error) ||
         Checkpoint::ReadManifest(folder).ok();
}

fs::path CheckpointSeries::PathOf(int64_t step) const {
  return folder_ / absl::StrCat(kPrefix, step);
}

std::vector<std::string> CheckpointSeries::Names() const {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator it(folder_, error), end; !error && it != end;
       it.increment(error)) {
    if (std::error_code ignored; it->is_directory(ignored)) {
      names.push_back(it->path().filename());
    }
  }
  return names;
}

std::vector<int64_t> CheckpointSeries::Steps() const {
  std::vector<int64_t> steps;
  for (const std::string& name : Names()) {
    int64_t step = 0;
    if (name.starts_with(kPrefix) &&
        absl::SimpleAtoi(name.substr(kPrefix.size()), &step) && step >= 0 &&
        PathOf(step).filename() == name && IsCheckpoint(PathOf(step))) {
      steps.push_back(step);
    }
  }
  std::ranges::sort(steps, std::greater());
  return steps;
}

absl::StatusOr<CheckpointSeries::Latest> CheckpointSeries::OpenLatest(
    Job& job) const {
  SW_ASSIGN_OR_RETURN(
      const std::string steps,
      job.Broadcast("finding a checkpoint", absl::StrJoin(Steps(), " ")));
  std::istringstream words(steps);
  Latest latest;
  for (int64_t step = 0; !latest.whole && words >> step;) {
    absl::StatusOr<Checkpoint> checkpoint = Checkpoint::Open(PathOf(step), job);
    if (absl::IsDataLoss(checkpoint.status())) {
      latest.later.push_back(
          {step, std::string(checkpoint.status().message())});
      continue;
    }
    SW_ASSIGN_OR_RETURN(latest.whole, std::move(checkpoint));
    if (const int64_t held = latest.whole->manifest().counts.steps;
        held != step) {
      return Invalid(PathOf(step).string(), " holds step ", held,
                     "; rename it to ", PathOf(held).filename().string());
    }
  }
  return latest;
}

absl::StatusOr<fs::path> CheckpointSeries::SetAside(int64_t step) const {
  return Rename(step, ".damaged");
}

absl::Status CheckpointSeries::Retire() const {
  // The oldest goes first, so that a kill leaves the newest.
  for (std::vector<int64_t> steps = Steps(); !steps.empty(); steps.pop_back()) {
    SW_RETURN_IF_ERROR(Rename(steps.back(), kReplaced).status());
  }
  return absl::OkStatus();
}

absl::StatusOr<fs::path> CheckpointSeries::Rename(
    int64_t step, std::string_view suffix) const {
  std::error_code error;
  fs::path aside = PathOf(step) += suffix;
  for (int i = 2; fs::exists(aside, error); ++i) {
    aside = PathOf(step) += absl::StrCat(suffix, "-", i);
  }
  fs::rename(PathOf(step), aside, error);
  if (!error) return aside;
  return Internal("cannot rename ", PathOf(step).string(), ": ",
                  error.message());
}

absl::Status CheckpointSeries::Prune(int64_t keep,
                                     std::optional<int64_t> spared) const {
  // The oldest goes first, so that a kill leaves the newest.
  for (std::vector<int64_t> steps = Steps(); std::ssize(steps) > keep;
       steps.pop_back()) {
    if (steps.back() == spared) continue;
    SW_RETURN_IF_ERROR(RemoveCheckpoint(PathOf(steps.back())));
  }
  for (const std::string& name : Names()) {
    if (name.starts_with(kPrefix) && absl::StrContains(name, kReplaced) &&
        IsCheckpoint(folder_ / name)) {
      SW_RETURN_IF_ERROR(RemoveCheckpoint(folder_ / name));
    }
    if (!name.starts_with(absl::StrCat(".", kPrefix)) ||
        !(name.ends_with(".partial") || name.ends_with(".removed"))) {
      continue;
    }
    std::error_code ignored;
    fs::remove_all(folder_ / name, ignored);
  }
  return absl::OkStatus();
}

}  // namespace shardwright

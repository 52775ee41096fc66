#include "shardwright/io/output.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "shardwright/base/status.h"

namespace shardwright::io {
namespace {

namespace fs = std::filesystem;

absl::Status CannotWrite(const fs::path& path, int error = errno) {
  return Internal("cannot write ", path.native(), ": ",
                  std::generic_category().message(error));
}

// A hidden name beside `path`. It is the same each time, so that the next
// attempt clears what a killed one left.
fs::path Beside(const fs::path& path, std::string_view suffix) {
  return path.parent_path() /
         absl::StrCat(".", path.filename().native(), ".", suffix);
}

void Discard(const fs::path& path) {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

// Runs `change` and then syncs `path`, even if that has been renamed meanwhile.
absl::Status SyncAfter(const fs::path& path,
                       const std::function<absl::Status()>& change) {
  const int descriptor =
      open(path.empty() ? "." : path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return CannotWrite(path);
  const absl::Cleanup closer = [descriptor] { close(descriptor); };
  SW_RETURN_IF_ERROR(change());
  if (fsync(descriptor) != 0 && errno != EINVAL) return CannotWrite(path);
  return absl::OkStatus();
}

// "a/b/" means "a/b".
fs::path WithoutSlash(const fs::path& path) {
  return path.has_filename() ? path : path.parent_path();
}

// Puts the folder `staged` at `path`, and whatever was there at `staged`.
absl::Status SwapIn(const fs::path& staged, const fs::path& path) {
  if (renameat2(AT_FDCWD, staged.c_str(), AT_FDCWD, path.c_str(),
                RENAME_EXCHANGE) == 0 ||
      rename(staged.c_str(), path.c_str()) == 0) {
    return absl::OkStatus();
  }
  // NFS and others have no exchange, so the old folder steps aside first.
  const fs::path old = Beside(path, "replaced");
  Discard(old);
  if (rename(path.c_str(), old.c_str()) != 0) return CannotWrite(path);
  if (rename(staged.c_str(), path.c_str()) != 0) {
    const int error = errno;
    rename(old.c_str(), path.c_str());
    return CannotWrite(path, error);
  }
  rename(old.c_str(), staged.c_str());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<StagedFile> StagedFile::Create(const fs::path& path) {
  const fs::path staged = Beside(path, "partial");
  Discard(staged);
  const int descriptor =
      open(staged.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor < 0) return CannotWrite(path);
  return StagedFile(path, descriptor);
}

StagedFile::StagedFile(StagedFile&& other) noexcept
    : path_(std::exchange(other.path_, {})),
      descriptor_(std::exchange(other.descriptor_, -1)) {}

StagedFile::~StagedFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!path_.empty()) Discard(Beside(path_, "partial"));
}

absl::Status StagedFile::Append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return CannotWrite(path_);
    bytes.remove_prefix(count);
  }
  return absl::OkStatus();
}

absl::Status StagedFile::Close() {
  if (descriptor_ < 0) return absl::OkStatus();
  if (fsync(descriptor_) != 0) return CannotWrite(path_);
  close(std::exchange(descriptor_, -1));
  return absl::OkStatus();
}

absl::Status StagedFile::Commit() {
  SW_RETURN_IF_ERROR(Close());
  return SyncAfter(path_.parent_path(), [&] {
    if (rename(Beside(path_, "partial").c_str(), path_.c_str()) != 0) {
      return CannotWrite(path_);
    }
    path_.clear();
    return absl::OkStatus();
  });
}

fs::path StagedFolder::PathFor(const fs::path& path) {
  return Beside(WithoutSlash(path), "partial");
}

absl::StatusOr<StagedFolder> StagedFolder::Create(const fs::path& path) {
  const fs::path name = WithoutSlash(path).filename();
  if (name.empty() || name == "." || name == "..") {
    return Invalid("a folder is put in place by its name, and '", path.string(),
                   "' ends in none");
  }
  const fs::path staged = PathFor(path);
  Discard(staged);
  std::error_code error;
  const bool has_parent = fs::exists(staged.parent_path() / ".", error);
  if (!fs::create_directories(staged, error)) {
    return CannotWrite(staged, error ? error.value() : EEXIST);
  }
  StagedFolder folder;
  folder.path_ = WithoutSlash(path);
  if (!has_parent) SW_RETURN_IF_ERROR(Sync(staged.parent_path() / ".."));
  return folder;
}

StagedFolder::~StagedFolder() {
  if (!path_.empty()) Discard(PathFor(path_));
}

absl::Status StagedFolder::Commit() {
  const fs::path staged = PathFor(path_);
  SW_RETURN_IF_ERROR(Sync(staged));
  SW_RETURN_IF_ERROR(
      SyncAfter(path_.parent_path(), [&] { return SwapIn(staged, path_); }));
  Discard(staged);
  path_.clear();
  return absl::OkStatus();
}

absl::Status WriteFile(const fs::path& path,
                       const std::function<absl::Status(const Append&)>& fill) {
  SW_ASSIGN_OR_RETURN(StagedFile file, StagedFile::Create(path));
  SW_RETURN_IF_ERROR(
      fill([&](std::string_view bytes) { return file.Append(bytes); }));
  return file.Commit();
}

absl::Status WriteFile(const fs::path& path, std::string_view content) {
  return WriteFile(path, [&](const Append& append) { return append(content); });
}

fs::path FollowLinks(fs::path path) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  path = fs::absolute(path, error);
  for (int i = 0; i < kMostLinks; ++i) {
    if (!path.has_filename()) path = path.parent_path();
    if (!fs::is_symlink(path, error)) break;
    path = path.parent_path() / fs::read_symlink(path, error);
  }
  return path;
}

fs::path NearestExisting(fs::path path) {
  std::error_code error;
  while (!fs::exists(fs::symlink_status(path, error)) &&
         path.has_relative_path()) {
    path = path.parent_path();
  }
  return path.empty() ? "." : path;
}

absl::Status CheckWritable(const fs::path& folder) {
  const fs::path nearest = NearestExisting(folder);
  if (std::error_code error; !fs::is_directory(nearest, error)) {
    return Invalid(nearest.string(), " is not a folder");
  }
  if (access(nearest.c_str(), W_OK | X_OK) != 0) {
    return Invalid("cannot write in ", nearest.string(), ": ",
                   std::generic_category().message(errno));
  }
  return absl::OkStatus();
}

absl::Status MakeWritable(const fs::path& folder) {
  SW_RETURN_IF_ERROR(CheckWritable(folder));
  std::error_code error;
  fs::create_directories(folder, error);
  if (!error) return absl::OkStatus();
  return Invalid("cannot create ", folder.string(), ": ", error.message());
}

bool IsMountPoint(const fs::path& folder) {
  // Unlike a comparison of devices, this also sees a bind mount. Linux refuses
  // a rename between mounts before it looks for the file.
  const fs::path absent = ".shardwright-absent";
  return rename((folder / absent).c_str(), (folder / ".." / absent).c_str()) !=
             0 &&
         errno == EXDEV;
}

absl::Status RemoveFolder(const fs::path& path) {
  const fs::path hidden = Beside(WithoutSlash(path), "removed");
  Discard(hidden);
  SW_RETURN_IF_ERROR(SyncAfter(hidden.parent_path(), [&] {
    if (rename(path.c_str(), hidden.c_str()) == 0) return absl::OkStatus();
    return Internal("cannot remove ", path.native(), ": ",
                    std::generic_category().message(errno));
  }));
  Discard(hidden);
  return absl::OkStatus();
}

absl::Status Sync(const fs::path& path) {
  return SyncAfter(path, absl::OkStatus);
}

}  // namespace shardwright::io

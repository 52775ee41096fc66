#include "shardwright/train/files/output.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "shardwright/base/status.h"

namespace shardwright::files {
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

// Makes the names in `folder` durable, where the file system can.
absl::Status SyncFolder(const fs::path& folder) {
  const int descriptor =
      open(folder.empty() ? "." : folder.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return CannotWrite(folder);
  const absl::Cleanup closer = [descriptor] { close(descriptor); };
  if (fsync(descriptor) != 0 && errno != EINVAL) return CannotWrite(folder);
  return absl::OkStatus();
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

absl::Status WriteFile(const fs::path& path,
                       const std::function<absl::Status(const Append&)>& fill) {
  const fs::path staged = Beside(path, "partial");
  Discard(staged);
  const int descriptor =
      open(staged.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor < 0) return CannotWrite(path);
  const absl::Cleanup cleanup = [&] {
    close(descriptor);
    Discard(staged);
  };
  SW_RETURN_IF_ERROR(fill([&](std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t count = write(descriptor, bytes.data(), bytes.size());
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) return CannotWrite(path);
      bytes.remove_prefix(count);
    }
    return absl::OkStatus();
  }));
  if (fsync(descriptor) != 0 || rename(staged.c_str(), path.c_str()) != 0) {
    return CannotWrite(path);
  }
  return SyncFolder(path.parent_path());
}

absl::Status WriteFile(const fs::path& path, std::string_view content) {
  return WriteFile(path, [&](const Append& append) { return append(content); });
}

absl::Status WriteFolder(
    const fs::path& path,
    const std::function<absl::Status(const fs::path&)>& fill) {
  // "a/b/" means "a/b".
  const fs::path folder = path.has_filename() ? path : path.parent_path();
  const fs::path staged = Beside(folder, "partial");
  Discard(staged);
  std::error_code error;
  if (!fs::create_directories(staged, error)) {
    return CannotWrite(staged, error ? error.value() : EEXIST);
  }
  const absl::Cleanup cleanup = [&] { Discard(staged); };
  SW_RETURN_IF_ERROR(fill(staged));
  SW_RETURN_IF_ERROR(SyncFolder(staged));
  SW_RETURN_IF_ERROR(SwapIn(staged, folder));
  return SyncFolder(folder.parent_path());
}

}  // namespace shardwright::files

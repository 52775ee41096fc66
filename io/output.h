// Writing results so that a crash or a full disk leaves the old ones whole.
// Every error names the path, and one in writing is a failure of the machine.

#ifndef SHARDWRIGHT_IO_OUTPUT_H_
#define SHARDWRIGHT_IO_OUTPUT_H_

#include <filesystem>
#include <functional>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace shardwright::io {

// A file that appears at its path, or replaces an older one, only once it is
// whole and on the disk. Without Commit it leaves nothing.
class StagedFile {
 public:
  static absl::StatusOr<StagedFile> Create(const std::filesystem::path& path);

  StagedFile(StagedFile&& other) noexcept;
  StagedFile& operator=(StagedFile&& other) = delete;
  ~StagedFile();

  absl::Status Append(std::string_view bytes);
  // Closes the descriptor, for a file that waits among many to be committed.
  absl::Status Close();
  absl::Status Commit();

 private:
  StagedFile(std::filesystem::path path, int descriptor)
      : path_(std::move(path)), descriptor_(descriptor) {}

  std::filesystem::path path_;  // Empty if nothing is staged.
  int descriptor_;
};

// A folder that appears at its path only once it is whole. Until then its files
// are written at PathFor(path).
class StagedFolder {
 public:
  // Creates missing parents.
  static absl::StatusOr<StagedFolder> Create(const std::filesystem::path& path);
  static std::filesystem::path PathFor(const std::filesystem::path& path);

  StagedFolder() = default;
  StagedFolder(StagedFolder&& other) noexcept { path_.swap(other.path_); }
  StagedFolder& operator=(StagedFolder&& other) noexcept {
    path_.swap(other.path_);
    return *this;
  }
  ~StagedFolder();

  absl::Status Commit();
  // Leaves what was written where it is, for a Commit that has failed.
  void Keep() { path_.clear(); }

 private:
  std::filesystem::path path_;  // Empty if nothing is staged.
};

// Adds bytes to the end of the file being written.
using Append = std::function<absl::Status(std::string_view bytes)>;

// Stages and commits the file `path`, with what `fill` appends.
absl::Status WriteFile(const std::filesystem::path& path,
                       const std::function<absl::Status(const Append&)>& fill);
absl::Status WriteFile(const std::filesystem::path& path,
                       std::string_view content);

// Checks that `folder` is, or could be made, a folder that we may write in. A
// failure is reported as the user's mistake. The second function also makes the
// folder.
absl::Status CheckWritable(const std::filesystem::path& folder);
absl::Status MakeWritable(const std::filesystem::path& folder);

// Returns where a link leads, even if nothing is there yet.
std::filesystem::path FollowLinks(std::filesystem::path path);

// `path`, or the nearest folder above it that exists.
std::filesystem::path NearestExisting(std::filesystem::path path);

// A mount point cannot be renamed, and nothing can be renamed into it.
bool IsMountPoint(const std::filesystem::path& folder);

// Hides the folder before deleting its files, so that a kill leaves all of it
// or none.
absl::Status RemoveFolder(const std::filesystem::path& path);

// Makes a file's content, or the names in a folder, durable where the file
// system can.
absl::Status Sync(const std::filesystem::path& path);

}  // namespace shardwright::io

#endif  // SHARDWRIGHT_IO_OUTPUT_H_

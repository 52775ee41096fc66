// Reading the user's files. Every error names the path.

#ifndef SHARDWRIGHT_IO_INPUT_H_
#define SHARDWRIGHT_IO_INPUT_H_

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace shardwright::io {

// A regular file, read at positions from any number of threads. It holds no
// descriptor between reads, so a corpus may have more files than a process may
// open. It is not mapped, as a mapped file that shrinks kills the process.
class InputFile {
 public:
  // Refuses, as the user's mistake, a path that is missing, unreadable, not a
  // regular file, empty, or a Git LFS pointer in place of the real content.
  static absl::StatusOr<InputFile> Open(const std::filesystem::path& path);

  const std::string& path() const { return path_; }
  int64_t size() const { return size_; }

  // Whether both are one file, under any names.
  bool IsSameFile(const InputFile& other) const {
    return stamp_.device == other.stamp_.device &&
           stamp_.inode == other.stamp_.inode;
  }

  // Fills `bytes`. A file that was changed or replaced since Open is kDataLoss.
  absl::Status Read(int64_t offset, std::span<std::byte> bytes) const;
  // Reads `count` bytes, or those up to the end of the file if they are fewer.
  absl::StatusOr<std::string> ReadUpTo(int64_t offset, int64_t count) const;

 private:
  struct Stamp {
    uint64_t device = 0;
    uint64_t inode = 0;
    int64_t modified = 0;  // Both times are in nanoseconds.
    // When the file was last renamed, or changed in any other way.
    int64_t renamed = 0;

    static Stamp Of(const struct stat& info);
  };

  InputFile(std::string path, const struct stat& info)
      : path_(std::move(path)), size_(info.st_size), stamp_(Stamp::Of(info)) {}

  std::string path_;
  int64_t size_;
  Stamp stamp_;
};

// The length of the UTF-8 byte-order mark that `start` begins with, or 0.
// Refuses UTF-16 and UTF-32, naming `path`.
absl::StatusOr<int64_t> ByteOrderMarkSize(std::string_view path,
                                          std::string_view start);

// Reads a whole UTF-8 file of at most `max_bytes`, without its byte-order mark.
absl::StatusOr<std::string> ReadText(const std::filesystem::path& path,
                                     int64_t max_bytes);

// The files that `pattern` matches, sorted by their bytes; none is an error.
// `*`, `?` and `[...]` are the shell's, and `**` is any number of folders. A
// name that exists stands for itself, whatever its characters, and a path
// without wildcards is returned unchecked.
absl::StatusOr<std::vector<std::string>> ExpandGlob(const std::string& pattern);

}  // namespace shardwright::io

#endif  // SHARDWRIGHT_IO_INPUT_H_

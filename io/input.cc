#include "shardwright/io/input.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"

namespace shardwright::io {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kLfsPointer = "version https://git-lfs.";

std::string LastError() { return std::generic_category().message(errno); }

bool HasWildcard(std::string_view text) {
  return text.find_first_of("*?[") != std::string_view::npos;
}

// Adds the files under `folder` that match the path components `parts`.
absl::Status Match(const fs::path& folder, std::span<const std::string> parts,
                   std::vector<std::string>& matches) {
  std::error_code error;
  const fs::path here = folder.empty() ? "." : folder;
  if (fs::is_directory(here, error) == parts.empty()) return absl::OkStatus();
  if (parts.empty()) {
    matches.push_back(folder);
    return absl::OkStatus();
  }
  const std::string& part = parts.front();
  if (fs::exists(fs::symlink_status(folder / part, error))) {
    return Match(folder / part, parts.subspan(1), matches);
  }
  if (!HasWildcard(part)) return absl::OkStatus();

  const bool any_depth = part == "**";
  if (any_depth) SW_RETURN_IF_ERROR(Match(folder, parts.subspan(1), matches));
  fs::directory_iterator entry(here, error);
  for (; !error && entry != fs::end(entry); entry.increment(error)) {
    const fs::path name = entry->path().filename();
    if (fnmatch(part.c_str(), name.c_str(), FNM_PERIOD) != 0) continue;
    // `**` follows no link to a folder, which could lead back to this one.
    const bool descend =
        any_depth && fs::is_directory(entry->symlink_status(error));
    if (any_depth && !descend && parts.size() > 1) continue;
    SW_RETURN_IF_ERROR(
        Match(folder / name, parts.subspan(descend ? 0 : 1), matches));
  }
  if (error) return Invalid(here.string(), ": ", error.message());
  return absl::OkStatus();
}

}  // namespace

InputFile::Stamp InputFile::Stamp::Of(const struct stat& info) {
  const auto nanoseconds = [](const timespec& time) {
    return absl::ToUnixNanos(absl::TimeFromTimespec(time));
  };
  return {info.st_dev, info.st_ino, nanoseconds(info.st_mtim),
          nanoseconds(info.st_ctim)};
}

absl::StatusOr<InputFile> InputFile::Open(const fs::path& path) {
  const std::string& name = path.native();
  struct stat info{};
  if (stat(name.c_str(), &info) != 0 || access(name.c_str(), R_OK) != 0) {
    return Invalid(name, ": ", LastError());
  }
  if (S_ISDIR(info.st_mode)) return Invalid(name, ": is a folder, not a file");
  if (!S_ISREG(info.st_mode)) {
    return Invalid(name, ": is a pipe or a device; save it to a file first");
  }
  if (info.st_size == 0) return Invalid(name, ": the file is empty");

  InputFile file(name, info);
  SW_ASSIGN_OR_RETURN(const std::string start,
                      file.ReadUpTo(0, kLfsPointer.size()));
  if (start == kLfsPointer) {
    return Invalid(name,
                   ": is a Git LFS pointer, not the file itself; run "
                   "`git lfs pull` in its repository");
  }
  return file;
}

absl::Status InputFile::Read(int64_t offset, std::span<std::byte> bytes) const {
  const auto failure = [this](std::string_view cause) {
    return absl::DataLossError(absl::StrCat(path_, ": ", cause));
  };
  const int descriptor = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return failure(LastError());
  const absl::Cleanup closer = [descriptor] { close(descriptor); };

  struct stat info{};
  if (fstat(descriptor, &info) != 0) return failure(LastError());
  if (info.st_size != size_) {
    return failure(absl::StrCat("the file changed while in use, from ", size_,
                                " to ", info.st_size, " bytes"));
  }
  // Some network file systems give an untouched file a new inode number.
  if (const Stamp now = Stamp::Of(info);
      now.modified != stamp_.modified ||
      (now.inode != stamp_.inode && now.renamed != stamp_.renamed)) {
    return failure("the file was changed or replaced while in use");
  }
  while (!bytes.empty()) {
    const ssize_t count = pread(descriptor, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return failure(LastError());
    if (count == 0) return failure(absl::StrCat("ends at byte ", offset));
    bytes = bytes.subspan(count);
    offset += count;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> InputFile::ReadUpTo(int64_t offset,
                                                int64_t count) const {
  std::string text(std::clamp<int64_t>(size_ - offset, 0, count), '\0');
  SW_RETURN_IF_ERROR(Read(offset, std::as_writable_bytes(std::span(text))));
  return text;
}

absl::StatusOr<int64_t> ByteOrderMarkSize(std::string_view path,
                                          std::string_view start) {
  if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF") ||
      start.starts_with(std::string_view("\0\0\xFE\xFF", 4))) {
    return Invalid(path, ": the text is UTF-16 or UTF-32; save it as UTF-8");
  }
  return start.starts_with("\xEF\xBB\xBF") ? 3 : 0;
}

absl::StatusOr<std::string> ReadText(const fs::path& path, int64_t max_bytes) {
  SW_ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path));
  if (file.size() > max_bytes) {
    return Invalid(file.path(), ": is ", FormatBytes(file.size()),
                   ", and a file of this kind may be at most ",
                   FormatBytes(max_bytes));
  }
  SW_ASSIGN_OR_RETURN(std::string text, file.ReadUpTo(0, max_bytes));
  SW_ASSIGN_OR_RETURN(const int64_t mark, ByteOrderMarkSize(file.path(), text));
  text.erase(0, mark);
  return text;
}

absl::StatusOr<std::vector<std::string>> ExpandGlob(
    const std::string& pattern) {
  if (!HasWildcard(pattern)) return std::vector{pattern};
  const fs::path path = pattern;
  std::vector<std::string> parts;
  for (const fs::path& part : path.relative_path()) parts.push_back(part);
  std::vector<std::string> matches;
  SW_RETURN_IF_ERROR(Match(path.root_path(), parts, matches));
  if (matches.empty()) return Invalid(pattern, ": matches no file");
  std::ranges::sort(matches);
  matches.erase(std::ranges::unique(matches).begin(), matches.end());
  return matches;
}

}  // namespace shardwright::io

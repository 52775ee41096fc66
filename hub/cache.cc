#include "shardwright/hub/cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstring>
#include <fstream>
#include <system_error>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_replace.h"
#include "shardwright/base/status.h"
#include "shardwright/hub/name.h"
#include "shardwright/io/output.h"

namespace shardwright::hub {
namespace {

namespace fs = std::filesystem;

void WriteIfAllowed(const fs::path& path, std::string_view content) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  // Processes may write one file at once, so each stages it under its own name.
  const fs::path staged = fs::path(path) += absl::StrCat(".", getpid(), ".tmp");
  if (std::ofstream(staged) << content << std::flush) {
    fs::rename(staged, path, error);
  }
  fs::remove(staged, error);
}

bool TryLock(int descriptor) {
  // Any other failure is a file system without locks, which must stay usable.
  if (flock(descriptor, LOCK_EX | LOCK_NB) != 0) return errno != EWOULDBLOCK;
  // Python's filelock may remove the file as it lets go of it.
  struct stat info = {};
  return fstat(descriptor, &info) != 0 || info.st_nlink > 0;
}

}  // namespace

Cache::Cache(const Settings& settings, std::string_view repository)
    : folder_(settings.cache /
              ("models--" + absl::StrReplaceAll(repository, {{"/", "--"}}))),
      locks_(settings.cache / ".locks" / folder_.filename()),
      makes_links_(settings.makes_links) {}

fs::path Cache::Blob(std::string_view etag) const {
  return folder_ / "blobs" / etag;
}

fs::path Cache::Snapshot(std::string_view commit) const {
  return folder_ / "snapshots" / commit;
}

bool Cache::Has(std::string_view commit, std::string_view file) const {
  std::error_code error;
  return fs::is_regular_file(Snapshot(commit) / file, error);
}

bool Cache::IsAbsent(std::string_view commit, std::string_view file) const {
  std::error_code error;
  return fs::is_regular_file(folder_ / ".no_exist" / commit / file, error);
}

std::string Cache::CommitOf(std::string_view revision) const {
  std::string commit;
  std::ifstream(folder_ / "refs" / revision) >> commit;
  return IsCommit(commit) ? commit : "";
}

void Cache::MarkAbsent(std::string_view commit, std::string_view file) const {
  WriteIfAllowed(folder_ / ".no_exist" / commit / file, "");
}

void Cache::SetCommit(std::string_view revision,
                      std::string_view commit) const {
  if (CommitOf(revision) == commit) return;
  WriteIfAllowed(folder_ / "refs" / revision, commit);
}

absl::Status Cache::MakeFolders() const {
  for (const fs::path& folder : {folder_ / "blobs", locks_}) {
    if (const absl::Status made = io::MakeWritable(folder); !made.ok()) {
      return Invalid(made.message(),
                     "; set HF_HUB_CACHE to a folder that you may write in");
    }
  }
  return absl::OkStatus();
}

absl::Status Cache::WithLock(std::string_view etag,
                             const std::function<absl::Status()>& wait,
                             const std::function<absl::Status()>& work) const {
  const fs::path path = locks_ / absl::StrCat(etag, ".lock");
  while (true) {
    int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    // In a cache that several users share, the file may be another's.
    if (descriptor < 0 && errno == EACCES) {
      descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    }
    if (descriptor < 0) {
      return Internal("cannot open ", path.native(), ": ",
                      std::strerror(errno));
    }
    const absl::Cleanup unlock = [descriptor] { close(descriptor); };
    if (TryLock(descriptor)) return work();
    SW_RETURN_IF_ERROR(wait());
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
}

absl::Status Cache::Link(std::string_view etag, std::string_view commit,
                         std::string_view file) const {
  const fs::path path = Snapshot(commit) / file;
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  fs::remove(path, error);  // It may be a link whose blob was deleted.
  if (makes_links_) {
    fs::create_symlink(Blob(etag).lexically_relative(path.parent_path()), path,
                       error);
  }
  // Without links, huggingface_hub too keeps the content in the snapshot.
  if (!Has(commit, file)) fs::rename(Blob(etag), path, error);
  if (Has(commit, file)) return absl::OkStatus();
  return Internal("cannot write ", path.native(), ": ", error.message());
}

}  // namespace shardwright::hub

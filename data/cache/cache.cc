#include "shardwright/data/cache/cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "shardwright/base/status.h"
#include "shardwright/base/warning.h"
#include "shardwright/data/cache/digest.h"
#include "shardwright/data/cache/eviction.h"

namespace shardwright::data {
namespace {

namespace fs = std::filesystem;

// Tokens are the user's data, so only the user may list the folder.
void MakePrivateFolder(const fs::path& folder) {
  std::error_code error;
  if (fs::create_directories(folder, error)) {
    fs::permissions(folder, fs::perms::owner_all, error);
  }
}

absl::StatusOr<std::shared_ptr<const Entry>> Fill(std::unique_ptr<Entry> entry,
                                                  const Cache::Maker& make) {
  SW_ASSIGN_OR_RETURN(std::string summary, make(*entry));
  SW_RETURN_IF_ERROR(entry->Finish(std::move(summary)));
  return entry;
}

absl::StatusOr<std::shared_ptr<const Entry>> MakeOnce(
    const Cache& cache, const fs::path& path, const Cache::Maker& make) {
  MakePrivateFolder(cache.folder);
  // The lock only saves work. On a file system without locks each process makes
  // the same bytes under a name of its own.
  const std::string lock_path = path.native() + ".lock";
  const int lock =
      open(lock_path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
  const absl::Cleanup unlock = [lock] {
    if (lock >= 0) close(lock);
  };
  while (flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    if (cache.heartbeat) {
      SW_RETURN_IF_ERROR(
          cache.heartbeat("Waiting for another process to tokenize the data"));
    }
    absl::SleepFor(absl::Milliseconds(20));
  }
  const absl::Cleanup remove_lock = [&] { unlink(lock_path.c_str()); };
  if (std::shared_ptr<const Entry> entry = Entry::Open(path)) return entry;
  Evict(cache.folder);
  SW_ASSIGN_OR_RETURN(std::unique_ptr<Entry> entry, Entry::Create(path));
  return Fill(std::move(entry), make);
}

}  // namespace

fs::path Cache::DefaultFolder() {
  for (const auto& [variable, below] :
       {std::pair("SHARDWRIGHT_CACHE", "tokens"),
        std::pair("XDG_CACHE_HOME", "shardwright/tokens"),
        std::pair("HOME", ".cache/shardwright/tokens")}) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return fs::path(value) / below;
  }
  return {};
}

std::optional<std::string> StampOf(std::span<const io::InputFile> files) {
  // Some file systems keep times only to the second.
  const absl::Time settled = absl::Now() - absl::Seconds(2);
  Digest digest;
  for (const io::InputFile& file : files) {
    struct stat info{};
    if (stat(file.path().c_str(), &info) != 0) return std::nullopt;
    const absl::Time changed = absl::TimeFromTimespec(info.st_ctim);
    if (changed > settled) return std::nullopt;
    digest.AddField(
        absl::StrCat(file.path(), " ", info.st_ino, " ", info.st_size, " ",
                     absl::ToUnixNanos(changed), " ",
                     absl::ToUnixNanos(absl::TimeFromTimespec(info.st_mtim))));
  }
  return digest.Hex();
}

absl::StatusOr<std::string> Cache::DigestOf(
    std::span<const io::InputFile> files) const {
  constexpr int64_t kPieceBytes = int64_t{1} << 20;
  const std::optional<std::string> stamp = StampOf(files);
  if (const auto known = stamp ? Recall(*stamp) : std::nullopt) return *known;
  Digest digest;
  for (const io::InputFile& file : files) {
    digest.AddField(absl::StrCat(file.size()));
    for (int64_t offset = 0; offset < file.size(); offset += kPieceBytes) {
      if (heartbeat) SW_RETURN_IF_ERROR(heartbeat("Reading " + file.path()));
      SW_ASSIGN_OR_RETURN(const std::string piece,
                          file.ReadUpTo(offset, kPieceBytes));
      digest.Add(piece);
    }
  }
  if (stamp) Remember(*stamp, digest.Hex());
  return digest.Hex();
}

absl::StatusOr<std::shared_ptr<const Entry>> Cache::Get(
    std::string_view key, const Maker& make) const {
  if (folder.empty()) return Fill(Entry::Temporary(), make);
  if (std::shared_ptr<const Entry> entry = Entry::Open(folder / key))
    return entry;
  absl::StatusOr<std::shared_ptr<const Entry>> entry =
      MakeOnce(*this, folder / key, make);
  if (!absl::IsResourceExhausted(entry.status())) return entry;
  WarnOnce(absl::StrCat("cannot keep tokens in ", folder.native(), " (",
                        entry.status().message(),
                        "), so each start tokenizes the data again; set "
                        "SHARDWRIGHT_CACHE to a folder with room"));
  return Fill(Entry::Temporary(), make);
}

std::optional<std::string> Cache::Recall(std::string_view key) const {
  const std::unique_ptr<Entry> entry =
      folder.empty() ? nullptr : Entry::Open(folder / key);
  if (entry == nullptr) return std::nullopt;
  return entry->summary();
}

void Cache::Remember(std::string_view key, std::string text) const {
  if (folder.empty()) return;
  MakePrivateFolder(folder);
  const absl::StatusOr<std::unique_ptr<Entry>> entry =
      Entry::Create(folder / key);
  if (entry.ok()) (*entry)->Finish(std::move(text)).IgnoreError();
}

}  // namespace shardwright::data

#include "shardwright/data/cache/eviction.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <string>
#include <system_error>
#include <vector>

namespace shardwright::data {
namespace {

constexpr size_t kKeyLength = 32;

struct CachedFile {
  std::filesystem::path path;
  std::filesystem::file_time_type used;
  int64_t bytes = 0;
};

std::vector<CachedFile> ListOldestFirst(const std::filesystem::path& folder) {
  std::vector<CachedFile> files;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error);
       !error && entry != std::filesystem::end(entry); entry.increment(error)) {
    const std::string key = entry->path().stem();
    if (key.size() != kKeyLength ||
        key.find_first_not_of("0123456789abcdef") != std::string::npos) {
      continue;
    }
    std::error_code vanished;
    const auto used = entry->last_write_time(vanished);
    const auto bytes = static_cast<int64_t>(entry->file_size(vanished));
    if (!vanished) files.push_back({entry->path(), used, bytes});
  }
  std::ranges::sort(files, {}, &CachedFile::used);
  return files;
}

bool RemoveUnlessInUse(const std::filesystem::path& path) {
  const int descriptor = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (descriptor < 0) return false;
  const bool removed =
      flock(descriptor, LOCK_EX | LOCK_NB) == 0 && unlink(path.c_str()) == 0;
  close(descriptor);
  return removed;
}

}  // namespace

void Evict(const std::filesystem::path& folder,
           std::optional<int64_t> max_bytes) {
  const std::vector<CachedFile> files = ListOldestFirst(folder);
  int64_t total = 0;
  for (const CachedFile& file : files) total += file.bytes;
  std::error_code error;
  const auto free =
      static_cast<int64_t>(std::filesystem::space(folder, error).available);
  if (error) return;
  const int64_t limit = max_bytes.value_or((total + free) / 4);
  const auto now = std::filesystem::file_time_type::clock::now();
  for (const CachedFile& file : files) {
    // Locks and unfinished entries have an extension. A new one may be in use
    // and not yet locked.
    const bool is_finished = !file.path.has_extension();
    const bool is_due =
        is_finished ? total > limit || now - file.used > std::chrono::days(30)
                    : now - file.used > std::chrono::seconds(10);
    if (is_due && RemoveUnlessInUse(file.path)) total -= file.bytes;
  }
}

}  // namespace shardwright::data

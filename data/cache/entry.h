#ifndef SHARDWRIGHT_DATA_CACHE_ENTRY_H_
#define SHARDWRIGHT_DATA_CACHE_ENTRY_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/io/spool.h"

namespace shardwright::data {

// The bytes that tokenizing has made, and a short summary of them. An entry is
// written once, and then read from any number of threads. One in a file keeps
// it open and locked, so eviction passes over it, and a run survives a user who
// clears the cache.
class Entry {
 public:
  // Returns an entry that lasts only as long as this object.
  static std::unique_ptr<Entry> Temporary();
  // Returns an entry that appears at `path` once it is finished.
  static absl::StatusOr<std::unique_ptr<Entry>> Create(
      const std::filesystem::path& path);
  // Returns null unless `path` holds a whole entry.
  static std::unique_ptr<Entry> Open(const std::filesystem::path& path);

  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;
  ~Entry();

  // These two fail with kResourceExhausted if the cache cannot be written.
  absl::Status Append(std::span<const std::byte> bytes);
  absl::Status Finish(std::string summary);

  int64_t size() const { return size_; }
  const std::string& summary() const { return summary_; }
  absl::Status Read(int64_t offset, std::span<std::byte> bytes) const;
  // Removes the file, so that the next start makes it anew, and returns the
  // error to report for bytes that cannot be right.
  absl::Status Damaged() const;

 private:
  Entry() = default;

  absl::Status Flush();

  io::Spool spool_;  // It holds the bytes if there is no descriptor.
  int descriptor_ = -1;
  std::filesystem::path path_;
  std::string unfinished_path_;
  std::string unwritten_;
  int64_t size_ = 0;
  std::string summary_;
};

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_CACHE_ENTRY_H_

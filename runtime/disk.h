// Scratch files, and the folder that holds them. Messages call the folder
// memory.disk.path.

#ifndef SHARDWRIGHT_RUNTIME_DISK_H_
#define SHARDWRIGHT_RUNTIME_DISK_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace shardwright {

struct DiskInfo {
  int64_t capacity_bytes = 0;
  int64_t free_bytes = 0;
  bool in_memory = false;  // Whether its files take RAM, as on tmpfs.
};

// Describes the folder's file system. A folder that cannot take a scratch file
// is kInvalidArgument.
absl::StatusOr<DiskInfo> InspectDisk(const std::string& folder);

// Refuses what InspectDisk does. It also returns kResourceExhausted unless
// there is room now for a scratch file of `bytes` for each of `ranks`.
absl::Status CheckDiskSpace(const std::string& folder, int64_t bytes,
                            int ranks);

// A file with no name, so that it goes with the process however that ends. Its
// space is reserved, and reads as zeros at first. It stays out of the page
// cache, by direct I/O where the file system allows that.
class ScratchFile {
 public:
  // Refuses as CheckDiskSpace does.
  static absl::StatusOr<std::unique_ptr<ScratchFile>> Create(
      const std::string& folder, int64_t bytes);

  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile();

  // The offset, the address and the size are multiples of kDiskAlignment.
  // Threads may call these at once. A failure is kDataLoss.
  absl::Status Read(int64_t offset, std::span<std::byte> to) const;
  absl::Status Write(int64_t offset, std::span<const std::byte> from) const;

  // Fails if the file has ever been truncated. A later write extends it again,
  // with zeros that Read cannot tell from data, so trust nothing that was read
  // until this has passed.
  absl::Status CheckIntact() const;

 private:
  ScratchFile(std::string folder, int descriptor, int64_t seal_offset)
      : folder_(std::move(folder)),
        descriptor_(descriptor),
        seal_offset_(seal_offset) {}

  // These return 0 or an errno.
  int TryRead(int64_t offset, std::span<std::byte> to) const;
  int TryWrite(int64_t offset, std::span<const std::byte> from) const;
  int Reserve() const;
  int Seal();

  std::string folder_;
  int descriptor_;
  // The offset of the last block. That block is written once, and any
  // truncation destroys it.
  int64_t seal_offset_;
  bool direct_ = false;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_RUNTIME_DISK_H_

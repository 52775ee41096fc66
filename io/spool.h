#ifndef SHARDWRIGHT_IO_SPOOL_H_
#define SHARDWRIGHT_IO_SPOOL_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace shardwright::io {

// Bytes that are appended, and then read at positions from any number of
// threads. What outgrows `memory_bytes` goes to a file in $TMPDIR, or else in
// /var/tmp, as /tmp is often memory itself. The file has no name, so it
// vanishes even after a kill.
class Spool {
 public:
  explicit Spool(int64_t memory_bytes = int64_t{16} << 20)
      : memory_bytes_(memory_bytes) {}
  Spool(const Spool&) = delete;
  Spool& operator=(const Spool&) = delete;
  ~Spool();

  int64_t size() const { return stored_ + std::ssize(tail_); }

  absl::Status Append(std::span<const std::byte> bytes);
  // The range of an overwrite or a read must lie within size().
  absl::Status Overwrite(int64_t offset, std::span<const std::byte> bytes);
  absl::Status Read(int64_t offset, std::span<std::byte> bytes) const;

 private:
  absl::Status Spill();
  absl::Status Failure() const;

  int64_t memory_bytes_;
  std::string folder_;
  int descriptor_ = -1;
  int64_t stored_ = 0;  // The bytes in the file, which come before the tail.
  std::vector<std::byte> tail_;
};

}  // namespace shardwright::io

#endif  // SHARDWRIGHT_IO_SPOOL_H_

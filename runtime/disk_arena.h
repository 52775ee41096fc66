#ifndef SHARDWRIGHT_RUNTIME_DISK_ARENA_H_
#define SHARDWRIGHT_RUNTIME_DISK_ARENA_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/ir/tier.h"
#include "shardwright/runtime/cpu/cpu_device.h"
#include "shardwright/runtime/device.h"
#include "shardwright/runtime/disk.h"

namespace shardwright {

// A rank's scratch file, and the pinned buffers that data of any size and
// alignment passes through on its way there and back.
//
// A read may be anywhere. A write begins on a multiple of kDiskAlignment, and
// fills the rest of its last block with zeros. One read and one write may run
// at a time.
class DiskArena {
 public:
  static absl::StatusOr<std::unique_ptr<DiskArena>> Create(
      Device& device, const std::string& folder, int64_t bytes);

  // These copy to and from host memory, on the calling thread.
  absl::Status Read(int64_t offset, std::span<std::byte> to) const;
  absl::Status Write(int64_t offset, std::span<const std::byte> from) const;

  // To and from device memory, as work of the host stream `disk`. While that
  // has one buffer, a device stream has the other. Both are fed from here, so
  // that nothing waits for work which has not been launched.
  absl::Status QueueRead(int64_t offset, std::span<std::byte> to,
                         cpu::CpuStream& disk) const;
  absl::Status QueueWrite(int64_t offset, std::span<const std::byte> from,
                          cpu::CpuStream& disk) const;

  absl::Status CheckIntact() const { return file_->CheckIntact(); }

 private:
  struct Stage {
    std::byte* data = nullptr;
    std::unique_ptr<Event> filled;
    std::unique_ptr<Event> emptied;
  };

  // The resources that reading, or writing, has to itself.
  struct Lane {
    std::array<Stage, kDiskBuffers / 2> stages;
    std::unique_ptr<Stream> copies;
  };

  // The part of a transfer that a buffer holds at one time.
  struct Piece {
    const Stage* stage;
    int64_t block_offset;  // The file offset of the buffer's first byte.
    int64_t skip;          // The buffer's bytes before the transfer's.
    int64_t done;          // The transfer's bytes in earlier pieces.
    int64_t bytes;

    std::byte* data() const { return stage->data + skip; }
    std::span<std::byte> blocks() const;
  };

  DiskArena() = default;

  std::vector<Piece> Cut(const Lane& lane, int64_t offset, size_t bytes) const;
  absl::Status Load(const Piece& piece) const;
  absl::Status Store(const Piece& piece) const;

  std::unique_ptr<ScratchFile> file_;
  int64_t buffer_bytes_ = 0;
  Memory buffers_;
  Lane reads_;
  Lane writes_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_RUNTIME_DISK_ARENA_H_

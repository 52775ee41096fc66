#include "shardwright/platform/calibrate/disk_rate.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <random>

#include "absl/strings/str_replace.h"
#include "shardwright/base/status.h"
#include "shardwright/ir/tier.h"
#include "shardwright/runtime/disk.h"

namespace shardwright {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int64_t kFileBytes = int64_t{256} << 20;
constexpr int64_t kPieceBytes = DiskBufferBytes(kFileBytes);
// A slow disk gets less of the file.
constexpr auto kLongestWrite = std::chrono::seconds(1);

struct alignas(kDiskAlignment) Piece {
  std::array<std::byte, kPieceBytes> bytes;
};

absl::StatusOr<DiskRate> MeasureFolder(const std::string& folder) {
  SW_ASSIGN_OR_RETURN(const DiskInfo info, InspectDisk(folder));
  SW_ASSIGN_OR_RETURN(const auto file, ScratchFile::Create(folder, kFileBytes));
  // Some file systems and disks compress what they store.
  const auto piece = std::make_unique<Piece>();
  std::ranges::generate(
      piece->bytes, [random = std::mt19937(std::random_device()())]() mutable {
        return static_cast<std::byte>(random());
      });

  const Clock::time_point start = Clock::now();
  int64_t end = 0;
  do {
    SW_RETURN_IF_ERROR(file->Write(end, piece->bytes));
    end += kPieceBytes;
  } while (end < kFileBytes && Clock::now() - start < kLongestWrite);
  for (int64_t offset = 0; offset < end; offset += kPieceBytes) {
    SW_RETURN_IF_ERROR(file->Read(offset, piece->bytes));
  }
  const std::chrono::duration<double> elapsed = Clock::now() - start;

  DiskRate disk{.rate = static_cast<double>(2 * end) / elapsed.count()};
  if (info.in_memory) {
    disk.caveat = "Measured in a folder that is memory, not a disk.";
  }
  return disk;
}

}  // namespace

absl::StatusOr<DiskRate> MeasureDisk(const std::string& folder) {
  absl::StatusOr<DiskRate> disk = MeasureFolder(folder);
  if (disk.ok()) return disk;
  return absl::Status(disk.status().code(),
                      absl::StrReplaceAll(disk.status().message(),
                                          {{"memory.disk.path", "--disk"}}));
}

}  // namespace shardwright

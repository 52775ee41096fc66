// The three places where a rank keeps tensors.

#ifndef SHARDWRIGHT_IR_TIER_H_
#define SHARDWRIGHT_IR_TIER_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace shardwright {

// From the nearest to the farthest. On the CPU device, the first two are
// separate arenas in the same RAM.
enum class Tier : uint8_t { kDevice, kHost, kDisk };

inline constexpr std::array kTiers = {Tier::kDevice, Tier::kHost, Tier::kDisk};

constexpr std::string_view Name(Tier tier) {
  constexpr std::array kNames = {"device", "host", "disk"};
  return kNames[static_cast<int>(tier)];
}

constexpr std::optional<Tier> ParseTier(std::string_view name) {
  for (const Tier tier : kTiers) {
    if (Name(tier) == name) return tier;
  }
  return std::nullopt;
}

template <typename T>
struct PerTier {
  T device{};
  T host{};
  T disk{};

  T& operator[](Tier tier) { return this->*Member(tier); }
  const T& operator[](Tier tier) const { return this->*Member(tier); }
  bool operator==(const PerTier&) const = default;

 private:
  static auto Member(Tier tier) {
    return std::array{&PerTier::device, &PerTier::host,
                      &PerTier::disk}[static_cast<int>(tier)];
  }
};

using TierBytes = PerTier<int64_t>;

// Direct I/O moves whole blocks. So a tensor on disk begins on a multiple of
// this and is padded to one, and a write covers whole blocks or the tensor's
// end.
inline constexpr int64_t kDiskAlignment = 4096;

// Disk transfers pass through pinned buffers, two for each direction.
inline constexpr int kDiskBuffers = 4;

// The size of each, for a rank that keeps so many bytes on disk.
constexpr int64_t DiskBufferBytes(int64_t disk_bytes) {
  constexpr int64_t kMostBlocks = 1024;
  if (disk_bytes == 0) return 0;
  return kDiskAlignment *
         std::clamp<int64_t>(disk_bytes / 32 / kDiskAlignment, 1, kMostBlocks);
}

// Bytes copied between tiers.
struct TierTraffic {
  int64_t uploaded_bytes = 0;    // From the host to the device.
  int64_t downloaded_bytes = 0;  // From the device to the host.
  int64_t read_bytes = 0;        // From disk to either.
  int64_t written_bytes = 0;     // From either to disk.

  void Count(Tier from, Tier to, int64_t bytes) {
    if (from == Tier::kDisk) {
      read_bytes += bytes;
    } else if (to == Tier::kDisk) {
      written_bytes += bytes;
    } else {
      (to == Tier::kDevice ? uploaded_bytes : downloaded_bytes) += bytes;
    }
  }
  bool operator==(const TierTraffic&) const = default;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_TIER_H_

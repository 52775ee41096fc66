#ifndef SHARDWRIGHT_IO_WEIGHT_TYPE_H_
#define SHARDWRIGHT_IO_WEIGHT_TYPE_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/status.h"

namespace shardwright::io {

// How weights are stored in a file.
enum class WeightType : uint8_t { kF32, kBF16, kF16 };

constexpr int64_t SizeOf(WeightType type) {
  return type == WeightType::kF32 ? 4 : 2;
}

// In both, `bytes` holds SizeOf(type) little-endian bytes for each value.
void Decode(WeightType type, std::span<const std::byte> bytes,
            std::span<float> values);
// Rounds to nearest, ties to even. A finite value that would become infinite is
// kOutOfRange.
absl::Status Encode(WeightType type, std::span<const float> values,
                    std::span<std::byte> bytes);

}  // namespace shardwright::io

#endif  // SHARDWRIGHT_IO_WEIGHT_TYPE_H_

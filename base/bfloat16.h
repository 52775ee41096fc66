#ifndef SHARDWRIGHT_BASE_BFLOAT16_H_
#define SHARDWRIGHT_BASE_BFLOAT16_H_

#include <bit>
#include <cstdint>

namespace shardwright {

// Rounds to the nearest bfloat16, ties to even, as both devices do.
constexpr uint16_t FloatToBFloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  // Rounding could carry a NaN's payload over into infinity or zero.
  if ((bits & 0x7fffffffU) > 0x7f800000U) return 0x7fc0U;
  return static_cast<uint16_t>((bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16);
}

constexpr float BFloat16ToFloat(uint16_t bits) {
  return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16);
}

}  // namespace shardwright

#endif  // SHARDWRIGHT_BASE_BFLOAT16_H_

#ifndef SHARDWRIGHT_BASE_FLOAT16_H_
#define SHARDWRIGHT_BASE_FLOAT16_H_

#include <bit>
#include <cstdint>

namespace shardwright {

// The difference between the exponent biases of fp32 and fp16, in fp32's field.
inline constexpr uint32_t kFloat16Rebias = (127 - 15) << 23;

// Rounds to the nearest IEEE half, ties to even, as both devices do. From 65520
// on that is infinity.
constexpr uint16_t FloatToFloat16(float value) {
  const uint32_t sign = std::bit_cast<uint32_t>(value) & 0x80000000U;
  const uint32_t bits = std::bit_cast<uint32_t>(value) ^ sign;
  const auto magnitude = std::bit_cast<float>(bits);
  uint32_t half = bits > 0x7f800000U ? 0x7e00U : 0x7c00U;
  if (magnitude < 0x1p-14F) {
    // The last bit of 0.5 is worth one fp16 subnormal, so the sum rounds it.
    half = std::bit_cast<uint32_t>(magnitude + 0.5F) - 0x3f000000U;
  } else if (magnitude < 65520.0F) {
    half = (bits - kFloat16Rebias + 0xfffU + ((bits >> 13) & 1U)) >> 13;
  }
  return static_cast<uint16_t>(half | (sign >> 16));
}

constexpr float Float16ToFloat(uint16_t half) {
  const uint32_t bits = half & 0x7fffU;
  float magnitude = 0;
  if (bits < 0x0400U) {  // Subnormal.
    magnitude = static_cast<float>(bits) * 0x1p-24F;
  } else if (bits < 0x7c00U) {
    magnitude = std::bit_cast<float>((bits << 13) + kFloat16Rebias);
  } else {  // Infinity or NaN.
    magnitude = std::bit_cast<float>((bits << 13) | 0x7f800000U);
  }
  return half == bits ? magnitude : -magnitude;
}

}  // namespace shardwright

#endif  // SHARDWRIGHT_BASE_FLOAT16_H_

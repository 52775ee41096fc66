#include "shardwright/train/hf/weight_type.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "shardwright/base/bfloat16.h"

namespace shardwright::hf {
namespace {

static_assert(std::endian::native == std::endian::little);

// The difference between the exponent biases of fp32 and fp16, in fp32's field.
constexpr uint32_t kRebias = (127 - 15) << 23;

float HalfToFloat(uint16_t half) {
  const uint32_t bits = half & 0x7fffU;
  float magnitude = 0;
  if (bits < 0x0400U) {  // Subnormal.
    magnitude = static_cast<float>(bits) * 0x1p-24F;
  } else if (bits < 0x7c00U) {
    magnitude = std::bit_cast<float>((bits << 13) + kRebias);
  } else {  // Infinity or NaN.
    magnitude = std::bit_cast<float>((bits << 13) | 0x7f800000U);
  }
  return half == bits ? magnitude : -magnitude;
}

uint16_t FloatToHalf(float value) {
  const float magnitude = std::abs(value);
  const auto bits = std::bit_cast<uint32_t>(magnitude);
  uint32_t half = 0x7e00U;  // NaN.
  if (magnitude < 0x1p-14F) {
    // The last bit of 0.5 is worth one fp16 subnormal, so the sum rounds it.
    half = std::bit_cast<uint32_t>(magnitude + 0.5F) - 0x3f000000U;
  } else if (magnitude < 65520.0F) {
    half = (bits - kRebias + 0xfffU + ((bits >> 13) & 1U)) >> 13;
  } else if (!std::isnan(magnitude)) {
    half = 0x7c00U;
  }
  return static_cast<uint16_t>(std::signbit(value) ? half | 0x8000U : half);
}

float Widen(WeightType type, uint16_t bits) {
  return type == WeightType::kBF16 ? BFloat16ToFloat(bits) : HalfToFloat(bits);
}

}  // namespace

void Decode(WeightType type, std::span<const std::byte> bytes,
            std::span<float> values) {
  if (type == WeightType::kF32) {
    std::ranges::copy(bytes, std::as_writable_bytes(values).begin());
    return;
  }
  for (size_t i = 0; i < values.size(); ++i) {
    uint16_t bits = 0;
    std::memcpy(&bits, &bytes[2 * i], 2);
    values[i] = Widen(type, bits);
  }
}

absl::Status Encode(WeightType type, std::span<const float> values,
                    std::span<std::byte> bytes) {
  if (type == WeightType::kF32) {
    std::ranges::copy(std::as_bytes(values), bytes.begin());
    return absl::OkStatus();
  }
  const bool bf16 = type == WeightType::kBF16;
  for (size_t i = 0; i < values.size(); ++i) {
    const float value = values[i];
    const uint16_t bits = bf16 ? FloatToBFloat16(value) : FloatToHalf(value);
    if (std::isinf(Widen(type, bits)) && std::isfinite(value)) {
      return absl::OutOfRangeError(absl::StrCat(
          "the value ", value, " is too large for ", bf16 ? "bf16" : "fp16"));
    }
    std::memcpy(&bytes[2 * i], &bits, 2);
  }
  return absl::OkStatus();
}

}  // namespace shardwright::hf

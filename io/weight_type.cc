#include "shardwright/io/weight_type.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "shardwright/base/bfloat16.h"
#include "shardwright/base/float16.h"

namespace shardwright::io {
namespace {

static_assert(std::endian::native == std::endian::little);

float Widen(WeightType type, uint16_t bits) {
  return type == WeightType::kBF16 ? BFloat16ToFloat(bits)
                                   : Float16ToFloat(bits);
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
    const uint16_t bits = bf16 ? FloatToBFloat16(value) : FloatToFloat16(value);
    if (std::isinf(Widen(type, bits)) && std::isfinite(value)) {
      return absl::OutOfRangeError(absl::StrCat(
          "the value ", value, " is too large for ", bf16 ? "bf16" : "fp16"));
    }
    std::memcpy(&bytes[2 * i], &bits, 2);
  }
  return absl::OkStatus();
}

}  // namespace shardwright::io

#include "shardwright/io/floats.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "absl/strings/str_cat.h"

namespace shardwright::io {

static_assert(std::endian::native == std::endian::little);

void Decode(DType type, std::span<const std::byte> bytes,
            std::span<float> values) {
  if (type == DType::kF32) {
    std::ranges::copy(bytes, std::as_writable_bytes(values).begin());
    return;
  }
  for (size_t i = 0; i < values.size(); ++i) {
    uint16_t bits = 0;
    std::memcpy(&bits, &bytes[2 * i], 2);
    values[i] = Widen(type, bits);
  }
}

absl::Status Encode(DType type, std::span<const float> values,
                    std::span<std::byte> bytes) {
  if (type == DType::kF32) {
    std::ranges::copy(std::as_bytes(values), bytes.begin());
    return absl::OkStatus();
  }

  for (size_t i = 0; i < values.size(); ++i) {
    const float value = values[i];
    const uint16_t bits = Narrow(type, value);
    if (std::isinf(Widen(type, bits)) && std::isfinite(value)) {
      return absl::OutOfRangeError(absl::StrCat("the value ", value,
                                                " is too large for ",
                                                TraitsOf(type).config_name));
    }
    std::memcpy(&bytes[2 * i], &bits, 2);
  }
  return absl::OkStatus();
}

}  // namespace shardwright::io

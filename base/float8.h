// The two 8-bit floats of the OCP standard, which PyTorch calls float8_e4m3fn
// and float8_e5m2.

#ifndef SHARDWRIGHT_BASE_FLOAT8_H_
#define SHARDWRIGHT_BASE_FLOAT8_H_

#include <bit>
#include <cstdint>
#include <limits>

namespace shardwright {

struct Float8Format {
  int mantissa_bits;
  uint32_t bias;
  uint32_t largest_code;  // That of the largest finite number.

  // The mantissa bits that fp32 has beyond these.
  constexpr int dropped_bits() const { return 23 - mantissa_bits; }
  // The difference between fp32's exponent bias and this one, in fp32's field.
  constexpr uint32_t rebias() const { return (127 - bias) << 23; }
};

inline constexpr Float8Format kFloat8E4M3 = {3, 7, 0x7e};   // Up to 448.
inline constexpr Float8Format kFloat8E5M2 = {2, 15, 0x7b};  // Up to 57344.

// Rounds to the nearest number, ties to even. Like a GPU's instruction it
// saturates, so that only a NaN gives a result that is not finite.
constexpr uint8_t FloatToFloat8(Float8Format format, float value) {
  const uint32_t sign = std::bit_cast<uint32_t>(value) & 0x80000000U;
  const uint32_t bits = std::bit_cast<uint32_t>(value) ^ sign;
  if (bits > 0x7f800000U) return 0x7f;
  const int dropped = format.dropped_bits();
  uint32_t code = 0;
  if (bits < format.rebias() + (1U << 23)) {
    // The last bit of this number is worth one subnormal, so the sum rounds it.
    const uint32_t large = format.rebias() + ((dropped + 1U) << 23);
    code = std::bit_cast<uint32_t>(std::bit_cast<float>(bits) +
                                   std::bit_cast<float>(large)) -
           large;
  } else {
    const uint32_t half = (1U << (dropped - 1)) - 1 + ((bits >> dropped) & 1U);
    code = (bits - format.rebias() + half) >> dropped;
  }
  if (code > format.largest_code) code = format.largest_code;
  return static_cast<uint8_t>(code | (sign >> 24));
}

constexpr float Float8ToFloat(Float8Format format, uint8_t code) {
  const uint32_t bits = code & 0x7fU;
  const uint32_t mantissa = bits & ((1U << format.mantissa_bits) - 1);
  float magnitude = 0;
  if (bits > format.largest_code) {
    magnitude = mantissa == 0 ? std::numeric_limits<float>::infinity()
                              : std::numeric_limits<float>::quiet_NaN();
  } else if (bits == mantissa) {  // Subnormal.
    magnitude =
        static_cast<float>(bits) /
        static_cast<float>(1U << (format.bias - 1 + format.mantissa_bits));
  } else {
    magnitude =
        std::bit_cast<float>((bits << format.dropped_bits()) + format.rebias());
  }
  return code == bits ? magnitude : -magnitude;
}

}  // namespace shardwright

#endif  // SHARDWRIGHT_BASE_FLOAT8_H_

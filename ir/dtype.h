// The types of elements.

#ifndef SHARDWRIGHT_IR_DTYPE_H_
#define SHARDWRIGHT_IR_DTYPE_H_

#include <cstdint>

#include "shardwright/base/bfloat16.h"
#include "shardwright/base/float16.h"

namespace shardwright {

enum class DType : uint8_t { kF32, kBF16, kF16, kI32 };

constexpr bool IsFloat(DType dtype) { return dtype != DType::kI32; }
constexpr bool IsNarrow(DType dtype) {
  return dtype == DType::kBF16 || dtype == DType::kF16;
}
constexpr int64_t SizeOf(DType dtype) { return IsNarrow(dtype) ? 2 : 4; }

// Between fp32 and the bits of a narrow type.
constexpr uint16_t Narrow(DType dtype, float value) {
  return dtype == DType::kF16 ? FloatToFloat16(value) : FloatToBFloat16(value);
}
constexpr float Widen(DType dtype, uint16_t bits) {
  return dtype == DType::kF16 ? Float16ToFloat(bits) : BFloat16ToFloat(bits);
}

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_DTYPE_H_

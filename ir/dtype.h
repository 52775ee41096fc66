// The types of elements. What the program knows of a type is its row in
// TraitsOf.

#ifndef SHARDWRIGHT_IR_DTYPE_H_
#define SHARDWRIGHT_IR_DTYPE_H_

#include <array>
#include <cstdint>

#include "shardwright/base/bfloat16.h"
#include "shardwright/base/float16.h"

namespace shardwright {

enum class DType : uint8_t { kF32, kBF16, kF16, kI32 };

inline constexpr std::array kDTypes = {DType::kF32, DType::kBF16, DType::kF16,
                                       DType::kI32};

struct DTypeTraits {
  int bytes;
  bool is_float;
  const char* name;              // In the text form of a graph.
  const char* config_name;       // In a config, and in messages.
  const char* safetensors_name;  // In the header of a safetensors file.
  const char* torch_name;        // In a config.json.
};

// A switch rather than an array, so that GPU kernels can call it too.
constexpr DTypeTraits TraitsOf(DType dtype) {
  switch (dtype) {
    case DType::kF32:
      return {4, true, "f32", "fp32", "F32", "float32"};
    case DType::kBF16:
      return {2, true, "bf16", "bf16", "BF16", "bfloat16"};
    case DType::kF16:
      return {2, true, "f16", "fp16", "F16", "float16"};
    case DType::kI32:
      return {4, false, "i32", "int32", "I32", "int32"};
  }
  return {};
}

constexpr int64_t SizeOf(DType dtype) { return TraitsOf(dtype).bytes; }
constexpr bool IsFloat(DType dtype) { return TraitsOf(dtype).is_float; }
// Whether it is a 16-bit float.
constexpr bool IsNarrow(DType dtype) {
  return IsFloat(dtype) && SizeOf(dtype) == 2;
}

// These convert between fp32 and the bits of a 16-bit float.
constexpr uint16_t Narrow(DType dtype, float value) {
  return dtype == DType::kF16 ? FloatToFloat16(value) : FloatToBFloat16(value);
}
constexpr float Widen(DType dtype, uint16_t bits) {
  return dtype == DType::kF16 ? Float16ToFloat(bits) : BFloat16ToFloat(bits);
}

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_DTYPE_H_

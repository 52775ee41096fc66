// The types of elements. What the program knows of a type is its row in
// TraitsOf.

#ifndef SHARDWRIGHT_IR_DTYPE_H_
#define SHARDWRIGHT_IR_DTYPE_H_

#include <array>
#include <cstdint>

#include "shardwright/base/bfloat16.h"
#include "shardwright/base/float16.h"
#include "shardwright/base/float8.h"

namespace shardwright {

enum class DType : uint8_t { kF32, kBF16, kF16, kI32, kE4M3, kE5M2 };

// The types that a model, a config or a file may have.
inline constexpr std::array kDTypes = {DType::kF32, DType::kBF16, DType::kF16,
                                       DType::kI32};
// The types that only passes make, for the ops of ir/fp8.h. Their elements mean
// nothing without a scale, so they do not count as floats.
inline constexpr std::array kFloat8Types = {DType::kE4M3, DType::kE5M2};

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
    case DType::kE4M3:
      return {1, false, "e4m3", "e4m3", "F8_E4M3", "float8_e4m3fn"};
    case DType::kE5M2:
      return {1, false, "e5m2", "e5m2", "F8_E5M2", "float8_e5m2"};
  }
  return {};
}

constexpr int64_t SizeOf(DType dtype) { return TraitsOf(dtype).bytes; }
constexpr bool IsFloat(DType dtype) { return TraitsOf(dtype).is_float; }
// Whether it is a 16-bit float.
constexpr bool IsNarrow(DType dtype) {
  return IsFloat(dtype) && SizeOf(dtype) == 2;
}
constexpr bool IsFloat8(DType dtype) {
  return dtype == DType::kE4M3 || dtype == DType::kE5M2;
}

// These convert between fp32 and the bits of a 16-bit float.
constexpr uint16_t Narrow(DType dtype, float value) {
  return dtype == DType::kF16 ? FloatToFloat16(value) : FloatToBFloat16(value);
}
constexpr float Widen(DType dtype, uint16_t bits) {
  return dtype == DType::kF16 ? Float16ToFloat(bits) : BFloat16ToFloat(bits);
}

// These do the same for an 8-bit float.
constexpr uint8_t ToFloat8(DType dtype, float value) {
  return dtype == DType::kE4M3 ? FloatToFloat8(kFloat8E4M3, value)
                               : FloatToFloat8(kFloat8E5M2, value);
}
constexpr float FromFloat8(DType dtype, uint8_t code) {
  return dtype == DType::kE4M3 ? Float8ToFloat(kFloat8E4M3, code)
                               : Float8ToFloat(kFloat8E5M2, code);
}

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_DTYPE_H_

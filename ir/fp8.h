// Tensors in fp8. Each stands for its elements times one fp32 scale, which is a
// power of two. Scaling is therefore exact, and how an element rounds does not
// depend on the rest of its tensor, unless it is so much smaller than the
// largest that it becomes subnormal. ir/ops/fp8.cc has the ops' contracts.

#ifndef SHARDWRIGHT_IR_FP8_H_
#define SHARDWRIGHT_IR_FP8_H_

#include <bit>
#include <cstdint>
#include <limits>
#include <string_view>

#include "shardwright/ir/attributes.h"
#include "shardwright/ir/dtype.h"
#include "shardwright/ir/target.h"

namespace shardwright::fp8 {

inline constexpr std::string_view kScaleOp = "fp8_scale";
inline constexpr std::string_view kCastOp = "to_fp8";
inline constexpr std::string_view kTransposeOp = "transpose_fp8";
inline constexpr std::string_view kMatmulOp = "matmul_fp8";
inline constexpr std::string_view kMatmulPlusOp = "matmul_fp8_plus";
inline constexpr std::string_view kMatmulAddOp = "matmul_fp8_add";

// Gradients need the wider range, and all else the extra bit of precision.
inline constexpr DType kForwardFormat = DType::kE4M3;
inline constexpr DType kGradientFormat = DType::kE5M2;

// cuBLASLt needs the rows of an fp8 matmul to be whole 16-byte words.
inline constexpr int64_t kMultiple = 16;

// The partial results that the workspace of fp8_scale holds for each value.
inline constexpr int64_t kMaxScaleParts = 1024;

// Ada is the first GPU with fp8. The CPU emulates it.
inline constexpr int kLeastArchitecture = 89;
constexpr bool IsSupported(const Target& target) {
  return target.device == DeviceKind::kCpu ||
         target.architecture >= kLeastArchitecture;
}

// Returns the least power of two that brings `amax`, a tensor's largest
// magnitude, within the format's range. It is NaN if `amax` is not finite, so
// that an overflow reaches every product and the step is skipped.
constexpr float ScaleFor(DType format, float amax) {
  // This bound, which is torchao's, keeps the product of two scales normal.
  constexpr float kLeastAmax = 1e-12F;
  if (std::bit_cast<uint32_t>(amax) >= 0x7f800000U)
    return std::numeric_limits<float>::quiet_NaN();
  // The formats end at 1.75 times 2^8 and 2^15. The sum carries into the
  // exponent where the mantissa is above 1.75.
  const auto bits =
      std::bit_cast<uint32_t>(amax < kLeastAmax ? kLeastAmax : amax);
  const uint32_t exponent = (bits + 0x1fffffU) >> 23;
  return std::bit_cast<float>((exponent - (format == DType::kE4M3 ? 8 : 15))
                              << 23);
}

// How fp8_scale and to_fp8 compute the values that they work on from their
// operands. Each elementwise step rounds to the operands' type.
enum class Producer : uint8_t {
  kNone,    // x -> x
  kSwiglu,  // gate, up -> silu(gate) * up
  // gate, up, dy -> silu_grad(dy * up, gate), dy * silu(gate)
  kSwigluGrad,
};

constexpr int OperandCount(Producer producer) {
  return static_cast<int>(producer) + 1;
}
constexpr int ValueCount(Producer producer) {
  return producer == Producer::kSwigluGrad ? 2 : 1;
}

// What the attributes of fp8_scale and to_fp8 ask for.
struct CastForm {
  // An unknown name gives the default, which the shape rules notice.
  static CastForm Of(const Attributes& attributes);
  Attributes ScaleAttributes() const;
  Attributes CastAttributes() const;

  // How many results to_fp8 has for each value.
  int layouts() const { return (straight ? 1 : 0) + (transposed ? 1 : 0); }

  DType format = kForwardFormat;
  Producer producer = Producer::kNone;
  // The layouts that to_fp8 writes.
  bool straight = true;
  bool transposed = false;
};

// The places of the operands of the three forms of matmul_fp8:
//
//   [addend], a, b, a's scale, b's scale, [bias]
struct MatmulOperands {
  static MatmulOperands Of(const Attributes& attributes, size_t operands) {
    const bool bias = attributes.Bool("bias");
    return {.addend = operands > (bias ? 5U : 4U), .bias = bias};
  }

  int a() const { return addend ? 1 : 0; }
  int b() const { return a() + 1; }
  int a_scale() const { return a() + 2; }
  int b_scale() const { return a() + 3; }

  bool addend = false;
  bool bias = false;
};

}  // namespace shardwright::fp8

#endif  // SHARDWRIGHT_IR_FP8_H_

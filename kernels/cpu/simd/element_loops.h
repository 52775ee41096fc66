#ifndef SHARDWRIGHT_KERNELS_CPU_SIMD_ELEMENT_LOOPS_H_
#define SHARDWRIGHT_KERNELS_CPU_SIMD_ELEMENT_LOOPS_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "shardwright/kernels/cpu/simd/floats.h"

namespace shardwright::cpu {

// Loops over runs of `count` elements that treat each element alone, compiled
// for this processor. A result may have the address of an operand.
struct ElementLoops {
  static const ElementLoops& Get();

  struct Unary {
    std::string_view op;
    void (*run)(Floats x, Floats y, int64_t count);
  };

  // An operand whose step is 0 repeats its first element. Other steps are 1.
  struct Binary {
    std::string_view op;
    void (*run)(Floats a, int64_t a_step, Floats b, int64_t b_step, Floats y,
                int64_t count);
  };

  // For an op with attributes, which it gets in their order. `a` and `b` are
  // the op's first and last operand.
  using Constants = std::array<float, 2>;
  struct WithConstants {
    std::string_view op;
    void (*run)(Floats a, Floats b, Constants constants, Floats y,
                int64_t count);
  };

  // Where a run stands in the sequence (seed, stream, step) of base/philox.h.
  struct Draws {
    uint64_t seed = 0;
    uint32_t stream = 0;
    uint32_t step = 0;
    int64_t place = 0;
  };

  // The loop of an op in `unary`, in `binary`, or in `with_constants`.
  auto UnaryOf(std::string_view op) const {
    return std::ranges::find(unary, op, &Unary::op)->run;
  }
  auto BinaryOf(std::string_view op) const {
    return std::ranges::find(binary, op, &Binary::op)->run;
  }
  auto WithConstantsOf(std::string_view op) const {
    return std::ranges::find(with_constants, op, &WithConstants::op)->run;
  }

  std::span<const Unary> unary;
  std::span<const Binary> binary;
  std::span<const WithConstants> with_constants;

  void (*convert)(Floats x, Floats y, int64_t count);
  // y += x.
  void (*accumulate)(Floats x, Floats y, int64_t count);
  void (*affine)(Floats x, float scale, float shift, Floats y, int64_t count);
  void (*dropout)(Floats x, const Draws& draws, double rate, Floats y,
                  int64_t count);
};

}  // namespace shardwright::cpu

#endif  // SHARDWRIGHT_KERNELS_CPU_SIMD_ELEMENT_LOOPS_H_

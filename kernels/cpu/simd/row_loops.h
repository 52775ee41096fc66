#ifndef SHARDWRIGHT_KERNELS_CPU_SIMD_ROW_LOOPS_H_
#define SHARDWRIGHT_KERNELS_CPU_SIMD_ROW_LOOPS_H_

#include <cstdint>

#include "shardwright/kernels/cpu/simd/floats.h"

namespace shardwright::cpu {

// Loops that work on a whole row of `width` elements, compiled for this
// processor. A row that is written may have the address of one that is read.
struct RowLoops {
  static const RowLoops& Get();

  // One row of the statistics of `norm`.
  struct Moments {
    float mean = 0;
    float rstd = 0;
  };

  // A row's largest element, and the log of the sum of exp(x - peak). They stay
  // apart because their sum loses the second's digits when the first is large.
  struct Partition {
    float peak = 0;
    float log_sum = 0;
  };

  // y[j] = the sum or maximum of x[i][j] over `count` rows.
  using Reduce = void (*)(Rows x, int64_t count, Floats y, int64_t width);
  Reduce sum;
  Reduce max;
  float (*dot)(Floats a, Floats b, int64_t width);

  Partition (*partition)(Floats x, int64_t width);
  // y = scale * exp(x - peak - log_sum).
  void (*softmax)(Floats x, Partition partition, float scale, Floats y,
                  int64_t width);
  // y = x - peak - log_sum.
  void (*log_softmax)(Floats x, Partition partition, Floats y, int64_t width);

  // A bias, and below an addend, may be null.
  Moments (*norm)(Floats x, Floats weight, Floats bias, bool center,
                  float epsilon, Floats y, int64_t width);
  void (*norm_grad)(Floats dy, Floats x, Moments moments, Floats weight,
                    bool center, Floats addend, Floats dx, int64_t width);
  // total += dy * (x - mean) * rstd.
  void (*norm_weight_grad)(Floats dy, Floats x, Moments moments, float* total,
                           int64_t width);

  // Rotates one head. `sign` multiplies the sines.
  void (*rope)(Floats x, float* table, float sign, Floats y, int64_t width);
};

}  // namespace shardwright::cpu

#endif  // SHARDWRIGHT_KERNELS_CPU_SIMD_ROW_LOOPS_H_

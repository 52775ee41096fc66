#ifndef SHARDWRIGHT_KERNELS_CPU_SIMD_STREAM_LOOPS_H_
#define SHARDWRIGHT_KERNELS_CPU_SIMD_STREAM_LOOPS_H_

#include <cstdint>

#include "shardwright/kernels/cpu/simd/floats.h"

namespace shardwright::cpu {

// Products of a few rows `a` with a large matrix `b`, compiled for this
// processor. They read b from memory once, in its own type and order, as
// packing it would take longer than the product. `c` is fp32. No row of it
// depends on how many others there are.
struct StreamLoops {
  static const StreamLoops& Get();

  struct Sizes {
    int64_t m = 0;
    int64_t n = 0;
    int64_t k = 0;
  };

  // c [m, n] += a [m, k] x the transpose of b [n, k].
  void (*add_dots)(Rows a, Rows b, Rows c, Sizes sizes);
  // c [m, n] += a [m, k] x b [k, n].
  void (*add_multiples)(Rows a, Rows b, Rows c, Sizes sizes);
};

}  // namespace shardwright::cpu

#endif  // SHARDWRIGHT_KERNELS_CPU_SIMD_STREAM_LOOPS_H_

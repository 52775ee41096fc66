// Reductions in two rounds: parts of the axis side by side, then the parts'
// results. The parts depend on the shape alone, and so does the rounding.

#ifndef SHARDWRIGHT_KERNELS_CPU_REDUCTION_H_
#define SHARDWRIGHT_KERNELS_CPU_REDUCTION_H_

#include <cstdint>

#include "shardwright/kernels/cpu/families.h"
#include "shardwright/kernels/cpu/simd/row_loops.h"

namespace shardwright::cpu {

// A tensor seen as [outer, length, inner], to be reduced along `length`.
struct Reduced {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

// The length of a part. There are at most kMaxPartials of them.
int64_t PartLength(const Reduced& shape);

// Reduces x to y [outer, inner] in one round.
Work Reduce(RowLoops::Reduce loop, Floats x, const Reduced& shape, Floats y);

}  // namespace shardwright::cpu

#endif  // SHARDWRIGHT_KERNELS_CPU_REDUCTION_H_

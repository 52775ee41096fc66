#ifndef SHARDWRIGHT_KERNELS_CPU_SIMD_RECURRENT_LOOPS_H_
#define SHARDWRIGHT_KERNELS_CPU_SIMD_RECURRENT_LOOPS_H_

#include <cstdint>
#include <span>

#include "shardwright/kernels/cpu/simd/floats.h"
#include "shardwright/kernels/cpu/simd/tile_loops.h"

namespace shardwright::cpu {

// The loops of the causal convolution and of the delta rule, compiled for this
// processor.
struct RecurrentLoops {
  static const RecurrentLoops& Get();

  using Tile = TileLoops::Tile;

  // A smaller decay counts as 0. It would change no sum, and its products could
  // be subnormal numbers, which many processors are slow at.
  static constexpr float kLeastDecay = 0x1p-48F;

  // A run of elements, and a run of fp32 numbers that goes with it.
  struct Tap {
    Floats x;
    float* weights = nullptr;
  };

  // y = the sum of the taps' x * weights.
  void (*convolve)(std::span<const Tap> taps, Floats y, int64_t count);
  // Each tap's weights += dy * x.
  void (*convolve_grad)(std::span<const Tap> taps, Floats dy, int64_t count);

  // Row i of y becomes, or with `accumulate` gains, row i of x times
  // factors[i]. y may be x.
  void (*scale_rows)(Tile x, const float* factors, Tile y, bool accumulate);
  // sums[i] = the dot product of the two tiles' rows i.
  void (*dot_rows)(Tile a, Tile b, float* sums);
  // Element (i, j) of the square tile becomes the product of factors[j + 1] to
  // factors[i], which is 1 on the diagonal, or 0 above the diagonal.
  void (*multiply_decays)(const float* factors, Tile to);
  // to = the inverse of I + diag(factors) x the part of `a` below its diagonal.
  void (*invert)(Tile a, const float* factors, Tile to);
};

}  // namespace shardwright::cpu

#endif  // SHARDWRIGHT_KERNELS_CPU_SIMD_RECURRENT_LOOPS_H_

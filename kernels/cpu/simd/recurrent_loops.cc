#include "shardwright/kernels/cpu/simd/recurrent_loops.h"

#include <span>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/recurrent_loops.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardwright::cpu::HWY_NAMESPACE {
namespace {

using Tap = RecurrentLoops::Tap;
using Tile = RecurrentLoops::Tile;

HWY_INLINE float* Row(Tile tile, int64_t row) {
  return tile.data + (row * tile.columns);
}

// These lanes' part of a row of the identity matrix.
HWY_INLINE Vector IdentityRow(int64_t row, Lanes at) {
  const Vector columns = hn::Iota(kTag, static_cast<float>(at.start));
  return hn::IfThenElseZero(hn::Eq(columns, Splat(static_cast<float>(row))),
                            Splat(1));
}

void Convolve(std::span<const Tap> taps, Floats y, int64_t count) {
  ForEachVector(count, [=](Lanes at) {
    Vector sum = Splat(0);
    for (const Tap& tap : taps)
      sum = hn::MulAdd(at.Load(tap.x), at.Load(tap.weights), sum);
    at.Store(sum, y);
  });
}

void ConvolveGrad(std::span<const Tap> taps, Floats dy, int64_t count) {
  ForEachVector(count, [=](Lanes at) {
    const Vector slope = at.Load(dy);
    for (const Tap& tap : taps) {
      at.Store(hn::MulAdd(at.Load(tap.x), slope, at.Load(tap.weights)),
               tap.weights);
    }
  });
}

void ScaleRows(Tile x, const float* factors, Tile y, bool accumulate) {
  for (int64_t row = 0; row < x.rows; ++row) {
    const Vector factor = Splat(factors[row]);
    for (Lanes at; at.start < x.columns; at.start += kLanes) {
      const Vector before = accumulate ? at.Load(Row(y, row)) : Splat(0);
      at.Store(hn::MulAdd(at.Load(Row(x, row)), factor, before), Row(y, row));
    }
  }
}

void DotRows(Tile a, Tile b, float* sums) {
  for (int64_t row = 0; row < a.rows; ++row) {
    Vector sum = Splat(0);
    for (Lanes at; at.start < a.columns; at.start += kLanes)
      sum = hn::MulAdd(at.Load(Row(a, row)), at.Load(Row(b, row)), sum);
    sums[row] = hn::ReduceSum(kTag, sum);
  }
}

void MultiplyDecays(const float* factors, Tile to) {
  for (Lanes at; at.start < to.columns; at.start += kLanes) {
    Vector products = Splat(0);
    for (int64_t row = 0; row < to.rows; ++row) {
      products =
          hn::MulAdd(products, Splat(factors[row]), IdentityRow(row, at));
      products = hn::IfThenZeroElse(
          hn::Lt(products, Splat(RecurrentLoops::kLeastDecay)), products);
      at.Store(products, Row(to, row));
    }
  }
}

// By forward substitution. A column is 0 above the diagonal, so its sums start
// there.
void Invert(Tile a, const float* factors, Tile to) {
  for (int64_t row = 0; row < to.rows; ++row) {
    for (Lanes at; at.start < to.columns; at.start += kLanes) {
      Vector sum = Splat(0);
      for (int64_t i = at.start; i < row; ++i)
        sum = hn::MulAdd(Splat(Row(a, row)[i]), at.Load(Row(to, i)), sum);
      at.Store(hn::NegMulAdd(sum, Splat(factors[row]), IdentityRow(row, at)),
               Row(to, row));
    }
  }
}

RecurrentLoops Loops() {
  return {.convolve = Convolve,
          .convolve_grad = ConvolveGrad,
          .scale_rows = ScaleRows,
          .dot_rows = DotRows,
          .multiply_decays = MultiplyDecays,
          .invert = Invert};
}

}  // namespace
}  // namespace shardwright::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardwright::cpu {

HWY_EXPORT(Loops);

const RecurrentLoops& RecurrentLoops::Get() {
  static const RecurrentLoops loops = HWY_DYNAMIC_DISPATCH(Loops)();
  return loops;
}

}  // namespace shardwright::cpu
#endif  // HWY_ONCE

#include "shardwright/kernels/cpu/simd/tile_loops.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/tile_loops.cc"
#include "hwy/cache_control.h"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/cpu/simd/vector-inl.h"
#include "shardwright/base/philox.h"

HWY_BEFORE_NAMESPACE();
namespace shardwright::cpu::HWY_NAMESPACE {
namespace {

using Tile = TileLoops::Tile;

HWY_INLINE float* Row(Tile tile, int64_t row) {
  return tile.data + (row * tile.columns);
}

void Pack(Rows from, int64_t rows, int64_t columns, Tile to) {
  if (rows < to.rows || columns < to.columns) {
    std::fill_n(to.data, to.rows * to.columns, 0.0F);
  }
  for (int64_t row = 0; row < rows; ++row) {
    // A head's rows lie too far apart for the processor to fetch them ahead.
    const Floats ahead = from[std::min(row + 8, rows - 1)];
    ForEachVector(columns, [=](Lanes at) {
      hwy::Prefetch(static_cast<char*>((ahead + at.start).data()));
      at.Store(at.Load(from[row]), Row(to, row));
    });
  }
}

void Transpose(Tile from, Tile to) {
  constexpr hn::FixedTag<float, 4> kFour;
  for (int64_t i = 0; i < from.rows; i += 4) {
    for (int64_t j = 0; j < from.columns; j += 4) {
      const auto a = hn::LoadU(kFour, Row(from, i) + j);
      const auto b = hn::LoadU(kFour, Row(from, i + 1) + j);
      const auto c = hn::LoadU(kFour, Row(from, i + 2) + j);
      const auto d = hn::LoadU(kFour, Row(from, i + 3) + j);
      const auto ac0 = hn::InterleaveLower(kFour, a, c);
      const auto ac1 = hn::InterleaveUpper(kFour, a, c);
      const auto bd0 = hn::InterleaveLower(kFour, b, d);
      const auto bd1 = hn::InterleaveUpper(kFour, b, d);
      float* corner = Row(to, j) + i;
      const int64_t step = to.columns;
      hn::StoreU(hn::InterleaveLower(kFour, ac0, bd0), kFour, corner);
      hn::StoreU(hn::InterleaveUpper(kFour, ac0, bd0), kFour, corner + step);
      hn::StoreU(hn::InterleaveLower(kFour, ac1, bd1), kFour,
                 corner + (2 * step));
      hn::StoreU(hn::InterleaveUpper(kFour, ac1, bd1), kFour,
                 corner + (3 * step));
    }
  }
}

// Computes kVectors vectors of each row of c, from `column` on. The sums of
// four rows at a time stay in registers. They start from 0 and not from c, so a
// long sequence rounds at c's magnitude once for each tile, not for each term.
template <int64_t kVectors>
HWY_INLINE void MultiplyPanel(Tile a, Tile b, Tile c,
                              TileLoops::Product product, int64_t column) {
  constexpr int64_t kRows = 4;
  const int64_t row_step = product.transpose_a ? 1 : a.columns;
  const int64_t depth_step = product.transpose_a ? a.columns : 1;
  for (int64_t row = 0; row < c.rows; row += kRows) {
    const auto place = [=](int64_t i) {
      return Row(c, row + (i / kVectors)) + column + (i % kVectors * kLanes);
    };
    std::array<Vector, kRows * kVectors> sums;
    HWY_UNROLL(16)
    for (int64_t i = 0; i < kRows * kVectors; ++i) sums[i] = Splat(0);
    for (int64_t k = 0; k < product.depth; ++k) {
      const float* left = a.data + (row * row_step) + (k * depth_step);
      const float* right = Row(b, k) + column;
      HWY_UNROLL(16)
      for (int64_t i = 0; i < kRows * kVectors; ++i) {
        sums[i] = hn::MulAdd(Splat(left[i / kVectors * row_step]),
                             hn::LoadU(kTag, right + (i % kVectors * kLanes)),
                             sums[i]);
      }
    }
    HWY_UNROLL(16)
    for (int64_t i = 0; i < kRows * kVectors; ++i) {
      const Vector before =
          product.accumulate ? hn::LoadU(kTag, place(i)) : Splat(0);
      hn::StoreU(hn::MulAdd(sums[i], Splat(product.scale), before), kTag,
                 place(i));
    }
  }
}

void Multiply(Tile a, Tile b, Tile c, TileLoops::Product product) {
  int64_t column = 0;
  // Sixteen sums take half of AVX-512's registers, and all of AVX2's.
  if constexpr (HWY_REGISTERS >= 32) {
    for (; column + (4 * kLanes) <= c.columns; column += 4 * kLanes) {
      MultiplyPanel<4>(a, b, c, product, column);
    }
  }
  for (; column + (2 * kLanes) <= c.columns; column += 2 * kLanes) {
    MultiplyPanel<2>(a, b, c, product, column);
  }
  if (column < c.columns) MultiplyPanel<1>(a, b, c, product, column);
}

void Hide(Tile scores, float* first) {
  for (Lanes at; at.start < scores.columns; at.start += kLanes) {
    const Vector firsts = at.Load(first);
    const int64_t keys = std::min(
        scores.rows, static_cast<int64_t>(hn::ReduceMax(kTag, firsts)));
    for (int64_t key = 0; key < keys; ++key) {
      const auto hidden = hn::Lt(Splat(static_cast<float>(key)), firsts);
      at.Store(
          hn::IfThenElse(hidden, Splat(-kInfinity), at.Load(Row(scores, key))),
          Row(scores, key));
    }
  }
}

void Draw(const TileLoops::Draws& draws, float rate, float gain, Tile factors) {
  // A batch of fixed size, which the compiler vectorises.
  constexpr int64_t kBlocks = TileLoops::kPadding;
  std::array<float, 4 * kBlocks> units;
  for (int64_t key = 0; key < factors.rows; key += 4) {
    for (int64_t query = 0; query < factors.columns; query += kBlocks) {
      const uint64_t first = draws.block + query + (key / 4 * draws.stride);
      for (int64_t block = 0; block < kBlocks; ++block) {
        const PhiloxBlock words =
            Philox(draws.seed, draws.stream, draws.step, first + block);
        for (int64_t i = 0; i < 4; ++i) {
          units[(i * kBlocks) + block] = UnitFloat(words.word[i]);
        }
      }
      for (int64_t i = 0; i < 4; ++i) {
        ForEachVector(kBlocks, [&](Lanes at) {
          const auto kept =
              hn::Ge(at.Load(units.data() + (i * kBlocks)), Splat(rate));
          at.Store(hn::IfThenElseZero(kept, Splat(gain)),
                   Row(factors, key + i) + query);
        });
      }
    }
  }
}

void Scale(Tile x, Tile factors) {
  ForEachVector(x.rows * x.columns, [=](Lanes at) {
    at.Store(at.Load(x.data) * at.Load(factors.data), x.data);
  });
}

// The scores of one vector of queries, with -infinity for hidden ones.
class ScoreColumn {
 public:
  ScoreColumn(Tile scores, TileLoops::Visible visible, Lanes at)
      : scores_(scores), visible_(visible), at_(at) {}

  // Later keys are hidden from all of these queries.
  int64_t keys() const {
    return visible_.diagonal ? std::min(visible_.keys, at_.start + kLanes)
                             : visible_.keys;
  }

  HWY_INLINE Vector operator[](int64_t key) const {
    const Vector score = at_.Load(Row(scores_, key));
    if (!visible_.diagonal || key <= at_.start) return score;
    return hn::IfThenElse(hn::FirstN(kTag, key - at_.start), Splat(-kInfinity),
                          score);
  }

  HWY_INLINE void ZeroHiddenKeys(Tile tile) const {
    for (int64_t key = keys(); key < tile.rows; ++key) {
      at_.Store(Splat(0), Row(tile, key));
    }
  }

 private:
  Tile scores_;
  TileLoops::Visible visible_;
  Lanes at_;
};

void Weigh(Tile scores, TileLoops::Visible visible, float* peak, float* sum,
           Tile out) {
  for (Lanes at; at.start < scores.columns; at.start += kLanes) {
    const ScoreColumn column(scores, visible, at);
    const int64_t keys = column.keys();
    Vector top = at.Load(peak);
    for (int64_t key = 0; key < keys; ++key) top = hn::Max(top, column[key]);

    const Vector decay = Exp(at.Load(peak) - top);
    Vector total = at.Load(sum) * decay;
    for (int64_t key = 0; key < keys; ++key) {
      const Vector weight = Exp(column[key] - top);
      total += weight;
      at.Store(weight, Row(scores, key));
    }
    column.ZeroHiddenKeys(scores);
    at.Store(top, peak);
    at.Store(total, sum);
    for (int64_t row = 0; row < out.rows; ++row) {
      at.Store(at.Load(Row(out, row)) * decay, Row(out, row));
    }
  }
}

void WeighGrad(Tile scores, Tile dp, TileLoops::Visible visible, float* lse,
               float* delta, float cap) {
  const Vector per_cap = Splat(cap == 0 ? 0 : 1 / cap);
  for (Lanes at; at.start < scores.columns; at.start += kLanes) {
    const ScoreColumn column(scores, visible, at);
    const int64_t keys = column.keys();
    const Vector shift = at.Load(lse);
    const Vector average = at.Load(delta);
    for (int64_t key = 0; key < keys; ++key) {
      const Vector score = column[key];
      const Vector p = Exp(score - shift);
      Vector slope = p * (at.Load(Row(dp, key)) - average);
      if (cap != 0) {
        // A hidden score must not make the slope infinite.
        const Vector tanh = hn::Max(score * per_cap, Splat(-1));
        slope *= hn::NegMulAdd(tanh, tanh, Splat(1));
      }
      at.Store(p, Row(scores, key));
      at.Store(slope, Row(dp, key));
    }
    column.ZeroHiddenKeys(scores);
    column.ZeroHiddenKeys(dp);
  }
}

TileLoops Loops() {
  return {.pack = Pack,
          .transpose = Transpose,
          .multiply = Multiply,
          .hide = Hide,
          .draw = Draw,
          .scale = Scale,
          .weigh = Weigh,
          .weigh_grad = WeighGrad};
}

}  // namespace
}  // namespace shardwright::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardwright::cpu {

HWY_EXPORT(Loops);

const TileLoops& TileLoops::Get() {
  static const TileLoops loops = HWY_DYNAMIC_DISPATCH(Loops)();
  return loops;
}

}  // namespace shardwright::cpu
#endif  // HWY_ONCE

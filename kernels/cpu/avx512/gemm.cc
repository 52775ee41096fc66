// A slab of terms at a time, each panel of b is packed in turn, and all the
// strips of a pass over it. They are packed for the first panel, and stay in
// the second cache. While one block is multiplied, what will be packed next is
// on its way from memory.

#include "shardwright/kernels/cpu/avx512/gemm.h"

#include <algorithm>

#include "kernels/cpu/avx512/intrinsics.h"
#include "shardwright/base/integer.h"
#include "shardwright/kernels/cpu/avx512/blocks.h"

namespace shardwright::cpu::avx512 {
namespace {

// The columns in a panel of b, and the rows in a strip of a.
constexpr int64_t kWidth = 64;
// The most words in a slab.
constexpr int64_t kSlabWords = 256;

int64_t TermsInWord(const GemmCall& call) {
  return call.a.first.narrow() ? 2 : 1;
}

// Where the parts of the scratch begin, in words.
struct ScratchLayout {
  explicit ScratchLayout(const GemmCall& call)
      : slabs(std::max<int64_t>(CeilDiv(call.k, kSlabWords * TermsInWord(call)),
                                1)),
        depth(std::min(kSlabWords,
                       RoundUp(CeilDiv(call.k, TermsInWord(call)), kLanes))),
        rows(RoundUp(call.m, kLanes)),
        strips(depth * kWidth),
        sums(strips + (rows * depth)) {
    // Sums on their way to bf16 wait in fp32 until the last slab.
    const int64_t waiting = slabs > 1 ? rows * RoundUp(call.n, kWidth)
                                      : std::min(rows, kWidth) * kWidth;
    end = sums + (call.c.first.narrow() ? waiting : 0);
  }

  int64_t slabs;
  int64_t depth;   // The room in a packed row of a.
  int64_t rows;    // Of a, with padding.
  int64_t strips;  // The panel of b lies before them.
  int64_t sums;
  int64_t end = 0;
};

// Sets, or adds to, bf16 rows of up to kWidth columns.
SW_AVX512 void RoundInto(Words sums, int64_t rows, int64_t columns, Rows c,
                         bool accumulate) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; column += kLanes) {
      const __mmask16 lanes = FirstLanes(columns - column);
      uint16_t* at = c[row].halves() + column;
      __m512 sum = _mm512_maskz_loadu_ps(lanes, sums[row] + column);
      if (accumulate) {
        const __m512i before = _mm512_maskz_cvtepu16_epi32(
            lanes, _mm256_maskz_loadu_epi16(lanes, at));
        sum = _mm512_add_ps(sum, _mm512_castsi512_ps(_mm512_maskz_slli_epi32(
                                     lanes, before, 16)));
      }
      _mm256_mask_storeu_epi16(
          at, lanes, reinterpret_cast<__m256i>(_mm512_cvtneps_pbh(sum)));
    }
  }
}

// Some terms of every sum.
class Slab {
 public:
  Slab(const GemmCall& call, int64_t first, int64_t terms, float* scratch)
      : call_(call),
        layout_(call),
        first_(first),
        terms_(terms),
        scratch_(scratch) {}

  // `next` is the slab after this one, which may have no terms.
  void Add(const Slab& next) const {
    for (int64_t column = 0; column < call_.n; column += kWidth) {
      const Upcoming source = SourceOfPanel(column);
      (call_.transpose_b ? PackTransposed : PackDown)(source.from, source.rows,
                                                      source.columns, Panel());
      const bool last = column + kWidth >= call_.n;
      const Upcoming panel =
          last ? next.SourceOfPanel(0) : SourceOfPanel(column + kWidth);
      for (int64_t row = 0; row < call_.m; row += kWidth) {
        Upcoming strip;
        if (last && row + kWidth >= call_.m) strip = next.SourceOfStrip(0);
        if (column == 0) {
          const auto [from, rows, columns] = SourceOfStrip(row);
          (call_.transpose_a ? PackDown : PackAcross)(from, rows, columns,
                                                      Strip(row));
          if (row + kWidth < call_.m) strip = SourceOfStrip(row + kWidth);
        }
        // Each strip fetches its share of the next panel.
        const int64_t begin = panel.rows * row / call_.m;
        const int64_t end = panel.rows * (row + RowsOfStrip(row)) / call_.m;
        AddBlock(row, column, strip,
                 {panel.from.From(begin), end - begin, panel.columns});
      }
    }
  }

 private:
  int64_t RowsOfStrip(int64_t row) const {
    return std::min(kWidth, call_.m - row);
  }

  Words Panel() const { return {scratch_, kWidth}; }

  Words Strip(int64_t row) const {
    return {
        scratch_ + layout_.strips + (row * layout_.depth),
        call_.transpose_a ? RoundUp(RowsOfStrip(row), kLanes) : layout_.depth};
  }

  Upcoming SourceOfStrip(int64_t row) const {
    if (terms_ == 0) return {};
    const int64_t rows = RowsOfStrip(row);
    if (call_.transpose_a) return {call_.a.From(first_, row), terms_, rows};
    return {call_.a.From(row, first_), rows, terms_};
  }

  Upcoming SourceOfPanel(int64_t column) const {
    if (terms_ == 0) return {};
    const int64_t columns = std::min(kWidth, call_.n - column);
    if (call_.transpose_b)
      return {call_.b.From(column, first_), columns, terms_};
    return {call_.b.From(first_, column), terms_, columns};
  }

  void AddBlock(int64_t row, int64_t column, const Upcoming& upcoming_a,
                const Upcoming& upcoming_b) const {
    const Rows c = call_.c.From(row, column);
    BlockProduct block{.pairs = call_.a.first.narrow(),
                       .m = RowsOfStrip(row),
                       .n = std::min(kWidth, call_.n - column),
                       .depth = CeilDiv(terms_, TermsInWord(call_)),
                       .a = Strip(row),
                       .transpose_a = call_.transpose_a,
                       .b = Panel(),
                       .c = {c.first.f32(), c.stride},
                       .accumulate = call_.accumulate || first_ > 0,
                       .upcoming_a = upcoming_a,
                       .upcoming_b = upcoming_b};
    if (!c.first.narrow()) {
      Multiply(block);
      return;
    }
    const int64_t place =
        layout_.slabs > 1 ? (column * layout_.rows) + (row * kWidth) : 0;
    block.c = {scratch_ + layout_.sums + place, kWidth};
    block.accumulate = first_ > 0;
    Multiply(block);
    if (first_ + terms_ == call_.k) {
      RoundInto(block.c, block.m, block.n, c, call_.accumulate);
    }
  }

  const GemmCall& call_;
  ScratchLayout layout_;
  int64_t first_;
  int64_t terms_;
  float* scratch_;
};

}  // namespace

int64_t GemmScratchBytes(const GemmCall& call) {
  return 4 * ScratchLayout(call).end;
}

void Gemm(const GemmCall& call, std::byte* scratch) {
  // Equal slabs, so that none is much too short.
  const int64_t slabs = ScratchLayout(call).slabs;
  const int64_t most =
      RoundUp(CeilDiv(call.k, slabs), kLanes * TermsInWord(call));
  const auto slab = [&](int64_t index) {
    const int64_t first = index * most;
    return Slab(call, first, std::clamp<int64_t>(call.k - first, 0, most),
                reinterpret_cast<float*>(scratch));
  };
  for (int64_t i = 0; i < slabs; ++i) slab(i).Add(slab(i + 1));
}

}  // namespace shardwright::cpu::avx512

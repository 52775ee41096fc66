#include "shardwright/kernels/cpu/avx512/blocks.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "kernels/cpu/avx512/intrinsics.h"
#include "shardwright/base/integer.h"

namespace shardwright::cpu::avx512 {
namespace {

// The sums of so many rows and vectors take 24 of the 32 registers.
constexpr int64_t kMostRows = 6;
constexpr int64_t kMostVectors = 4;

// A vector of words from `at`, of which only `count` elements are read.
SW_AVX512_INLINE __m512i LoadWords(Floats at, int64_t count) {
  if (count >= (at.narrow() ? 2 : 1) * kLanes) {
    return _mm512_loadu_si512(at.data());
  }
  return at.narrow() ? _mm512_maskz_loadu_epi16(FirstLanes(count), at.data())
                     : _mm512_maskz_loadu_epi32(FirstLanes(count), at.data());
}

int64_t ElementsInWord(Rows rows) { return rows.first.narrow() ? 2 : 1; }

// The indices that pair each of the first 16 elements with the one `distance`
// further on.
SW_AVX512_INLINE __m512i Pairing(int distance) {
  const __m512i lanes =
      _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
  return _mm512_add_epi32(_mm512_mullo_epi32(lanes, _mm512_set1_epi32(0x10001)),
                          _mm512_set1_epi32(distance << 16));
}

// The elements at `low` and then those at `high`, in bf16.
SW_AVX512_INLINE __m512i RoundBoth(const float* low, const float* high) {
  return reinterpret_cast<__m512i>(
      _mm512_cvtne2ps_pbh(_mm512_loadu_ps(high), _mm512_loadu_ps(low)));
}

// Four perfect shuffles of a square's rows transpose it.
SW_AVX512_INLINE void TransposeSquare(__m512i (&rows)[kLanes]) {
  const __m512i low =
      _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(kLanes / 2));
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
    __m512i next[kLanes];
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) {
      next[i] = _mm512_permutex2var_epi32(rows[i / 2], i % 2 == 0 ? low : high,
                                          rows[(i / 2) + (kLanes / 2)]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) rows[i] = next[i];
  }
}

template <bool kPairs>
SW_AVX512_INLINE __m512 AddProduct(__m512 sum, __m512 a, __m512 b) {
  if constexpr (kPairs) {
    return _mm512_dpbf16_ps(sum, reinterpret_cast<__m512bh>(a),
                            reinterpret_cast<__m512bh>(b));
  } else {
    return _mm512_fmadd_ps(a, b, sum);
  }
}

// Computes the part of c that begins at `row` and `column`, in registers.
template <bool kPairs, int64_t kRows, int64_t kVectors>
SW_AVX512 void MultiplyPart(const BlockProduct& p, int64_t row,
                            int64_t column) {
  const int64_t row_step = p.transpose_a ? 1 : p.a.stride;
  const int64_t depth_step = p.transpose_a ? p.a.stride : 1;
  const float* left = p.a.data + (row * row_step);
  const float* right = p.b.data + column;
  __m512 sums[kRows * kVectors];
#pragma GCC unroll 24
  for (__m512& sum : sums) sum = _mm512_setzero_ps();
  for (int64_t k = 0; k < p.depth; ++k) {
#pragma GCC unroll 24
    for (int64_t i = 0; i < kRows * kVectors; ++i) {
      sums[i] = AddProduct<kPairs>(
          sums[i], _mm512_set1_ps(left[i / kVectors * row_step]),
          _mm512_loadu_ps(right + (i % kVectors * kLanes)));
    }
    left += depth_step;
    right += p.b.stride;
  }
  const __m512 scale = _mm512_set1_ps(p.scale);
  const bool accumulate = p.accumulate;
  const __mmask16 last = FirstLanes(p.n - column - ((kVectors - 1) * kLanes));
  const Words c{p.c[row] + column, p.c.stride};
#pragma GCC unroll 24
  for (int64_t i = 0; i < kRows * kVectors; ++i) {
    float* at = c[i / kVectors] + (i % kVectors * kLanes);
    const __mmask16 lanes = i % kVectors == kVectors - 1 ? last : 0xffff;
    const __m512 before =
        accumulate ? _mm512_maskz_loadu_ps(lanes, at) : _mm512_setzero_ps();
    _mm512_mask_storeu_ps(at, lanes, _mm512_fmadd_ps(sums[i], scale, before));
  }
}

// MultiplyPart for each number of rows, and within that of vectors.
template <bool kPairs>
constexpr auto kParts = []<size_t... kI>(std::index_sequence<kI...>) {
  return std::array{&MultiplyPart<kPairs, (kI / kMostVectors) + 1,
                                  (kI % kMostVectors) + 1>...};
}(std::make_index_sequence<kMostRows * kMostVectors>());

// Asks for the rows from `begin` to `end` to be brought to the second cache.
SW_AVX512_INLINE void Fetch(const Upcoming& upcoming, int64_t begin,
                            int64_t end) {
  const int64_t bytes =
      upcoming.columns * (upcoming.from.first.narrow() ? 2 : 4);
  for (int64_t row = begin; row < std::min(end, upcoming.rows); ++row) {
    const auto* first = static_cast<const char*>(upcoming.from[row].data());
    for (int64_t offset = 0; offset < bytes; offset += kLineBytes) {
      __builtin_prefetch(first + offset, /*rw=*/0, /*locality=*/2);
    }
  }
}

}  // namespace

SW_AVX512 void PackAcross(Rows from, int64_t rows, int64_t columns, Words to) {
  const int64_t step = kLanes * ElementsInWord(from);
  for (int64_t row = 0; row < rows; ++row) {
    float* at = to[row];
    for (int64_t column = 0; column < columns; column += step, at += kLanes) {
      _mm512_storeu_si512(at, LoadWords(from[row] + column, columns - column));
    }
  }
}

SW_AVX512 void PackDown(Rows from, int64_t rows, int64_t columns, Words to) {
  if (!from.first.narrow()) {
    PackAcross(from, rows, columns, to);
    return;
  }
  const __m512i low = Pairing(2 * kLanes);
  const __m512i high = _mm512_add_epi16(low, _mm512_set1_epi16(kLanes));
  for (int64_t row = 0; row < rows; row += 2) {
    for (int64_t column = 0; column < columns; column += 2 * kLanes) {
      const int64_t count = columns - column;
      const __m512i even = LoadWords(from[row] + column, count);
      const __m512i odd = row + 1 < rows
                              ? LoadWords(from[row + 1] + column, count)
                              : _mm512_setzero_si512();
      float* at = to[row / 2] + column;
      _mm512_storeu_si512(at, _mm512_permutex2var_epi16(even, low, odd));
      if (count <= kLanes) break;
      _mm512_storeu_si512(at + kLanes,
                          _mm512_permutex2var_epi16(even, high, odd));
    }
  }
}

SW_AVX512 void PackTransposed(Rows from, int64_t rows, int64_t columns,
                              Words to) {
  const int64_t per_word = ElementsInWord(from);
  const int64_t words = CeilDiv(columns, per_word);
  for (int64_t row = 0; row < rows; row += kLanes) {
    for (int64_t word = 0; word < words; word += kLanes) {
      const int64_t column = word * per_word;
      __m512i square[kLanes];
#pragma GCC unroll 16
      for (int64_t i = 0; i < kLanes; ++i) {
        square[i] = row + i < rows
                        ? LoadWords(from[row + i] + column, columns - column)
                        : _mm512_setzero_si512();
      }
      TransposeSquare(square);
#pragma GCC unroll 16
      for (int64_t i = 0; i < kLanes; ++i) {
        if (word + i < words)
          _mm512_storeu_si512(to[word + i] + row, square[i]);
      }
    }
  }
}

SW_AVX512 void RoundAcross(Words from, int64_t rows, int64_t columns,
                           Words to) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; column += 2 * kLanes) {
      const float* low = from[row] + column;
      // Where the row ends early, no product reads the upper half.
      const float* high = column + kLanes < columns ? low + kLanes : low;
      _mm512_storeu_si512(to[row] + (column / 2), RoundBoth(low, high));
    }
  }
}

SW_AVX512 void RoundDown(Words from, int64_t rows, int64_t columns, Words to) {
  const __m512i pairing = Pairing(kLanes);
  for (int64_t row = 0; row < rows; row += 2) {
    for (int64_t column = 0; column < columns; column += kLanes) {
      const __m512i both =
          RoundBoth(from[row] + column, from[row + 1] + column);
      _mm512_storeu_si512(to[row / 2] + column,
                          _mm512_permutexvar_epi16(pairing, both));
    }
  }
}

SW_AVX512 void Multiply(const BlockProduct& product) {
  const auto& parts = product.pairs ? kParts<true> : kParts<false>;
  const int64_t steps = CeilDiv(product.m, kMostRows);
  const int64_t a_share = CeilDiv(product.upcoming_a.rows, steps);
  const int64_t b_share = CeilDiv(product.upcoming_b.rows, steps);
  int64_t step = 0;
  for (int64_t column = 0; column < product.n;
       column += kMostVectors * kLanes) {
    const int64_t vectors =
        std::min(kMostVectors, CeilDiv(product.n - column, kLanes));
    for (int64_t row = 0; row < product.m; row += kMostRows, ++step) {
      const int64_t rows = std::min(kMostRows, product.m - row);
      // The sums take long enough for their place to reach the first cache.
      for (int64_t i = 0; i < rows; ++i) {
        for (int64_t j = 0; j < vectors; ++j) {
          __builtin_prefetch(product.c[row + i] + column + (j * kLanes));
        }
      }
      Fetch(product.upcoming_a, step * a_share, (step + 1) * a_share);
      Fetch(product.upcoming_b, step * b_share, (step + 1) * b_share);
      parts[((rows - 1) * kMostVectors) + vectors - 1](product, row, column);
    }
  }
}

}  // namespace shardwright::cpu::avx512

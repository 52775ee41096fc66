// A block of b is packed to stay in the second-level cache, and six rows of a
// at a time stay in the first while they pass over it.

#include "shardwright/kernels/cpu/avx2_gemm.h"

#include <immintrin.h>

#include <algorithm>
#include <array>

#include "shardwright/base/integer.h"

// The file as a whole is built for any x86-64, as are the templates that it
// shares with other files.
#define SW_AVX2 __attribute__((target("avx2,fma")))
#define SW_AVX2_INLINE SW_AVX2 inline __attribute__((always_inline))

namespace shardwright::cpu {
namespace {

constexpr int64_t kLanes = 8;
// The sums of so many rows and columns take 12 of the 16 registers.
constexpr int64_t kRows = 6;
constexpr int64_t kColumns = 2 * kLanes;
// Of a block of b: 128 KiB.
constexpr int64_t kBlockDepth = 256;
constexpr int64_t kBlockColumns = 128;
constexpr int64_t kLineFloats = 16;

// Part of a matrix.
struct Block {
  const float* data = nullptr;
  Gemm::Layout layout;
  int64_t rows = 0;
  int64_t columns = 0;

  const float* At(int64_t row, int64_t column) const {
    return data + layout.Offset(row, column);
  }
};

// Equal blocks, so that none is much too short.
int64_t DepthOfBlocks(int64_t k) {
  return RoundUp(CeilDiv(k, CeilDiv(k, kBlockDepth)), kLanes);
}
// An upper bound on DepthOfBlocks for any depth up to k.
int64_t MostDepth(int64_t k) {
  return RoundUp(std::min(k, kBlockDepth), kLanes);
}
// A whole vector is stored for the last kRows elements of a panel.
int64_t PanelFloats(int64_t depth) { return (kRows * depth) + kLanes; }
int64_t PackedBlockFloats(const Gemm::Problem& p) {
  return MostDepth(p.k) * std::min(kBlockColumns, RoundUp(p.n, kColumns));
}

SW_AVX2_INLINE __m256i FirstLanes(int64_t count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(count)),
                            _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

// These touch only the first `count` elements, which may be none.
SW_AVX2_INLINE __m256 Load(const float* from, int64_t count) {
  return count >= kLanes ? _mm256_loadu_ps(from)
                         : _mm256_maskload_ps(from, FirstLanes(count));
}

SW_AVX2_INLINE void Store(__m256 value, float* to, int64_t count) {
  if (count >= kLanes) {
    _mm256_storeu_ps(to, value);
  } else {
    _mm256_maskstore_ps(to, FirstLanes(count), value);
  }
}

// From 8 rows of 4 elements to 4 rows of a panel.
SW_AVX2_INLINE void Transpose(const float* from, int64_t stride, float* to) {
  const float* lower = from + (4 * stride);
  const __m256 a = _mm256_loadu2_m128(lower, from);
  const __m256 b = _mm256_loadu2_m128(lower + stride, from + stride);
  const __m256 c =
      _mm256_loadu2_m128(lower + (2 * stride), from + (2 * stride));
  const __m256 d =
      _mm256_loadu2_m128(lower + (3 * stride), from + (3 * stride));
  const __m256 ac0 = _mm256_unpacklo_ps(a, c);
  const __m256 ac1 = _mm256_unpackhi_ps(a, c);
  const __m256 bd0 = _mm256_unpacklo_ps(b, d);
  const __m256 bd1 = _mm256_unpackhi_ps(b, d);
  _mm256_storeu_ps(to, _mm256_unpacklo_ps(ac0, bd0));
  _mm256_storeu_ps(to + kColumns, _mm256_unpackhi_ps(ac0, bd0));
  _mm256_storeu_ps(to + (2 * kColumns), _mm256_unpacklo_ps(ac1, bd1));
  _mm256_storeu_ps(to + (3 * kColumns), _mm256_unpackhi_ps(ac1, bd1));
}

// The next two make panels [depth, kColumns], the last padded with zeros.

SW_AVX2 void PackPlainRight(const Block& b, float* to) {
  for (int64_t first = 0; first < b.rows; first += kLanes) {
    const int64_t end = std::min(b.rows, first + kLanes);
    for (int64_t j = 0; j < b.columns; j += kColumns) {
      for (int64_t l = first; l < end; ++l) {
        const float* from = b.data + (l * b.layout.stride) + j;
        float* row = to + (j * b.rows) + (l * kColumns);
        _mm256_storeu_ps(row, Load(from, b.columns - j));
        _mm256_storeu_ps(row + kLanes,
                         Load(from + kLanes, b.columns - j - kLanes));
      }
    }
  }
}

SW_AVX2 void PackTransposedRight(const Block& b, float* to) {
  for (int64_t j = 0; j < RoundUp(b.columns, kColumns); j += kLanes) {
    float* half = to + ((j - (j % kColumns)) * b.rows) + (j % kColumns);
    int64_t l = 0;
    for (; j + kLanes <= b.columns && l + 4 <= b.rows; l += 4) {
      Transpose(b.data + (j * b.layout.stride) + l, b.layout.stride,
                half + (l * kColumns));
    }
    for (; l < b.rows; ++l) {
      for (int64_t lane = 0; lane < kLanes; ++lane) {
        half[(l * kColumns) + lane] =
            j + lane < b.columns ? *b.At(l, j + lane) : 0;
      }
    }
  }
}

// Makes panels [depth, kRows]. A plain `a` is read where it lies.
SW_AVX2 void PackTransposedLeft(const Block& a, float* to) {
  for (int64_t first = 0; first < a.columns; first += kLanes) {
    const int64_t end = std::min(a.columns, first + kLanes);
    float* panel = to;
    for (int64_t i = 0; i < a.rows;
         i += kRows, panel += PanelFloats(a.columns)) {
      for (int64_t l = first; l < end; ++l) {
        _mm256_storeu_ps(panel + (l * kRows),
                         Load(a.data + (l * a.layout.stride) + i, a.rows - i));
      }
    }
  }
}

// Fetches a block into the cache, a few lines between one product and the next.
// Weights come from main memory, and packing would otherwise wait for them.
class Prefetcher {
 public:
  Prefetcher(const Block& block, int64_t calls)
      : data_(block.data),
        stride_(block.layout.stride),
        runs_(block.layout.transposed ? block.columns : block.rows),
        length_(block.layout.transposed ? block.rows : block.columns),
        lines_(CeilDiv(runs_ * CeilDiv(length_, kLineFloats), calls)) {}

  void Next() {
    for (int64_t i = 0; i < lines_ && run_ < runs_; ++i) {
      __builtin_prefetch(data_ + (run_ * stride_) + place_, 0, 2);
      place_ += kLineFloats;
      if (place_ < length_) continue;
      place_ = 0;
      ++run_;
    }
  }

 private:
  const float* data_;
  int64_t stride_;
  int64_t runs_;
  int64_t length_;
  int64_t lines_;
  int64_t run_ = 0;
  int64_t place_ = 0;
};

// Up to kRows rows of the result, across one block.
struct Strip {
  const float* a;
  int64_t a_stride;
  const float* b;  // Packed.
  float* c;
  int64_t c_stride;
  const float* bias;  // Or null.
  int64_t rows;
  int64_t columns;
  int64_t depth;
  bool accumulate;
};

// std::array would drop the vector type's alignment.
struct Sum {
  __m256 left;
  __m256 right;
};

SW_AVX2_INLINE void Finish(const Strip& s, __m256 sum, int64_t row,
                           int64_t column) {
  float* c = s.c + (row * s.c_stride) + column;
  const int64_t count = s.columns - column;
  if (s.accumulate) sum += Load(c, count);
  if (s.bias != nullptr) sum += Load(s.bias + column, count);
  Store(sum, c, count);
}

template <bool kPacked>
SW_AVX2 void Multiply(const Strip s, Prefetcher& prefetcher) {
  // A strip that is short repeats its last row.
  std::array<const float*, kRows> a;
  for (int64_t i = 0; i < kRows; ++i) {
    a[i] = s.a + (kPacked ? i : std::min(i, s.rows - 1) * s.a_stride);
  }
  for (int64_t j = 0; j < s.columns; j += kColumns) {
    prefetcher.Next();
    std::array<Sum, kRows> sums;
#pragma GCC unroll 6
    for (int64_t i = 0; i < kRows; ++i) {
      sums[i] = {_mm256_setzero_ps(), _mm256_setzero_ps()};
      __builtin_prefetch(s.c + (i * s.c_stride) + j);
    }
    const float* b = s.b + (j * s.depth);
#pragma GCC unroll 4
    for (int64_t l = 0; l < s.depth; ++l, b += kColumns) {
      const __m256 left = _mm256_loadu_ps(b);
      const __m256 right = _mm256_loadu_ps(b + kLanes);
#pragma GCC unroll 6
      for (int64_t i = 0; i < kRows; ++i) {
        const __m256 x =
            _mm256_set1_ps(kPacked ? s.a[(l * kRows) + i] : a[i][l]);
        sums[i].left = _mm256_fmadd_ps(x, left, sums[i].left);
        sums[i].right = _mm256_fmadd_ps(x, right, sums[i].right);
      }
    }
#pragma GCC unroll 6
    for (int64_t i = 0; i < kRows; ++i) {
      if (i >= s.rows) continue;
      Finish(s, sums[i].left, i, j);
      Finish(s, sums[i].right, i, j + kLanes);
    }
  }
}

}  // namespace

int64_t Avx2GemmScratchBytes(const Gemm::Problem& p) {
  const int64_t panels = p.a.transposed ? CeilDiv(p.m, kRows) : 0;
  return 4 * (PackedBlockFloats(p) + (panels * PanelFloats(MostDepth(p.k))));
}

void Avx2Gemm(const Gemm::Problem& p, const float* a, const float* b, float* c,
              const float* bias, std::byte* scratch) {
  auto* packed_b = reinterpret_cast<float*>(scratch);
  float* packed_a = packed_b + PackedBlockFloats(p);
  const int64_t most = DepthOfBlocks(p.k);
  const auto block_of_b = [&](int64_t l, int64_t j) {
    if (l >= p.k) return Block();
    return Block{b + p.b.Offset(l, j), p.b, std::min(most, p.k - l),
                 std::min(kBlockColumns, p.n - j)};
  };
  for (int64_t l = 0; l < p.k; l += most) {
    const Block left{a + p.a.Offset(0, l), p.a, p.m, std::min(most, p.k - l)};
    if (p.a.transposed) PackTransposedLeft(left, packed_a);
    for (int64_t j = 0; j < p.n; j += kBlockColumns) {
      const Block right = block_of_b(l, j);
      (p.b.transposed ? PackTransposedRight : PackPlainRight)(right, packed_b);
      Prefetcher next(j + kBlockColumns < p.n ? block_of_b(l, j + kBlockColumns)
                                              : block_of_b(l + most, 0),
                      CeilDiv(p.m, kRows) * CeilDiv(right.columns, kColumns));
      for (int64_t i = 0; i < p.m; i += kRows) {
        (p.a.transposed
             ? Multiply<true>
             : Multiply<false>)({.a = p.a.transposed
                                          ? packed_a + (i / kRows *
                                                        PanelFloats(right.rows))
                                          : left.At(i, 0),
                                 .a_stride = p.a.stride,
                                 .b = packed_b,
                                 .c = c + p.c.Offset(i, j),
                                 .c_stride = p.c.stride,
                                 .bias = p.bias && l == 0 ? bias + j : nullptr,
                                 .rows = std::min(kRows, p.m - i),
                                 .columns = right.columns,
                                 .depth = right.rows,
                                 .accumulate = p.accumulate || l > 0},
                                next);
      }
    }
  }
}

}  // namespace shardwright::cpu

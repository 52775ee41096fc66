// The parts of a product that work on blocks which fit in cache: packing the
// operands, and multiplying them.
//
// A packed operand is a matrix of 32-bit words. A word holds one fp32 element,
// or the bf16 elements of two neighbouring terms of a sum, which one
// instruction multiplies and adds in fp32. That instruction and the rounding to
// bf16 both take subnormal numbers for 0.

#ifndef SHARDWRIGHT_KERNELS_CPU_AVX512_BLOCKS_H_
#define SHARDWRIGHT_KERNELS_CPU_AVX512_BLOCKS_H_

#include <cstdint>

#include "shardwright/kernels/cpu/simd/floats.h"

namespace shardwright::cpu::avx512 {

// Words in a vector.
inline constexpr int64_t kLanes = 16;

// Rows of words, each `stride` words after the one before.
struct Words {
  float* data = nullptr;
  int64_t stride = 0;

  float* operator[](int64_t row) const { return data + (row * stride); }
};

// The packers take `rows` by `columns` elements of fp32 or bf16. They fill up
// an odd last pair, and each row's last vector, with zeros.

// For sums that run across the rows of `from`. A row stays a row.
void PackAcross(Rows from, int64_t rows, int64_t columns, Words to);
// For sums that run down its columns. Two rows of bf16 become one.
void PackDown(Rows from, int64_t rows, int64_t columns, Words to);
// The transpose of what PackAcross gives.
void PackTransposed(Rows from, int64_t rows, int64_t columns, Words to);

// These round fp32 to bf16, and pack it as above. `rows` is even, and `columns`
// is a multiple of kLanes. `to` may be `from`.
void RoundAcross(Words from, int64_t rows, int64_t columns, Words to);
void RoundDown(Words from, int64_t rows, int64_t columns, Words to);

// Memory that will be read soon. A product asks for it a little at a time, so
// that the wait for it is spent multiplying.
struct Upcoming {
  Rows from;
  int64_t rows = 0;
  int64_t columns = 0;
};

// c [m, n] = scale * a [m, depth] x b [depth, n], or += with `accumulate`.
struct BlockProduct {
  bool pairs = false;  // Whether the words of a and b hold bf16.
  int64_t m = 0;
  int64_t n = 0;
  int64_t depth = 0;  // In words.
  Words a;
  bool transpose_a = false;
  Words b;
  Words c;
  float scale = 1;
  bool accumulate = false;
  Upcoming upcoming_a;
  Upcoming upcoming_b;
};

// Each sum runs in the order of its terms. It starts from 0 and not from c, so
// a long sum rounds at c's magnitude once for each block, not for each term.
void Multiply(const BlockProduct& product);

}  // namespace shardwright::cpu::avx512

#endif  // SHARDWRIGHT_KERNELS_CPU_AVX512_BLOCKS_H_

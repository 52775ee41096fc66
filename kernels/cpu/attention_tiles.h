// The tiles that attention keeps in a thread's share of the workspace, and
// their products.

#ifndef SHARDWRIGHT_KERNELS_CPU_ATTENTION_TILES_H_
#define SHARDWRIGHT_KERNELS_CPU_ATTENTION_TILES_H_

#include <cstdint>

#include "shardwright/base/integer.h"
#include "shardwright/kernels/cpu/avx512/blocks.h"
#include "shardwright/kernels/cpu/simd/floats.h"
#include "shardwright/kernels/cpu/simd/tile_loops.h"

namespace shardwright::cpu {

// Hands out tiles. A copy hands out the same memory again.
//
// Results are fp32. Operands are fp32 too, or else bf16 in pairs of
// neighbouring terms, as avx512/blocks.h describes. So an operand is made for
// sums that run either across its rows or down its columns. In fp32 those two
// are alike.
class AttentionTiles {
 public:
  using Tile = TileLoops::Tile;

  // Some positions of one head.
  struct Source {
    Rows rows;
    int64_t count = 0;
    int64_t size = 0;
  };

  static int64_t Padded(int64_t size) {
    return RoundUp(size, TileLoops::kPadding);
  }

  // With `pairs`, sources are bf16 and the processor has dot products of them.
  AttentionTiles(float* memory, bool pairs) : next_(memory), pairs_(pairs) {}

  Tile Take(int64_t rows, int64_t columns);
  Tile Zeros(int64_t rows, int64_t columns);
  // Makes a result [columns, rows], or an operand for sums down its columns out
  // of one for sums across its rows.
  Tile Transpose(Tile from);

  // Operands from a tensor. `across` was made from the same source, and is
  // returned if it will do.
  Tile Across(const Source& source);
  Tile Down(const Source& source, Tile across = {});

  // Operands from a result. In pairs they are rounded, and the two that work in
  // place spoil the result.
  Tile Down(Tile result);
  Tile DownInPlace(Tile result) const;
  Tile AcrossInPlace(Tile result) const;

  // c = a x b, or c += a x b. The product's depth counts terms, not pairs. In
  // pairs, the `upcoming` rows are fetched meanwhile.
  void Multiply(Tile a, Tile b, Tile c, TileLoops::Product product,
                const avx512::Upcoming& upcoming = {}) const;
  // The same into a new tile.
  Tile Multiply(Tile a, Tile b, TileLoops::Product product,
                const avx512::Upcoming& upcoming);

 private:
  float* next_;
  bool pairs_;
};

}  // namespace shardwright::cpu

#endif  // SHARDWRIGHT_KERNELS_CPU_ATTENTION_TILES_H_

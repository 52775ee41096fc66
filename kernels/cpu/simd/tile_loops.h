#ifndef SHARDWRIGHT_KERNELS_CPU_SIMD_TILE_LOOPS_H_
#define SHARDWRIGHT_KERNELS_CPU_SIMD_TILE_LOOPS_H_

#include <cstdint>

#include "shardwright/kernels/cpu/simd/floats.h"

namespace shardwright::cpu {

// The arithmetic of attention on dense fp32 tiles that fit in cache, compiled
// for this processor.
//
// A tile of scores is [keys, queries]: each query has a vector lane, so the
// softmax needs no sum across lanes, and keys and values need no transposing.
struct TileLoops {
  static const TileLoops& Get();

  // The sides of a tile are multiples of this.
  static constexpr int64_t kPadding = 16;

  struct Tile {
    float* data = nullptr;
    int64_t rows = 0;
    int64_t columns = 0;
  };

  struct Product {
    // Terms in each sum. It may stop short of the operands' padding.
    int64_t depth = 0;
    float scale = 1;  // Multiplies each sum.
    bool transpose_a = false;
    bool accumulate = false;
  };

  // Which scores of a tile count.
  struct Visible {
    int64_t keys = 0;  // Later rows are padding.
    // Whether key i is hidden from the queries before query i.
    bool diagonal = false;
  };

  // The random numbers of a tile of scores. Key j of query i has the word
  // j % 4 of the Philox block `block + i + j / 4 * stride`.
  struct Draws {
    uint64_t seed = 0;
    uint32_t stream = 0;
    uint32_t step = 0;
    uint64_t block = 0;
    uint64_t stride = 0;
  };

  // Fills a tile with from[:rows, :columns], padded with zeros.
  void (*pack)(Rows from, int64_t rows, int64_t columns, Tile to);
  void (*transpose)(Tile from, Tile to);
  // c = a x b, or c += a x b.
  void (*multiply)(Tile a, Tile b, Tile c, Product product);

  // Sets each query's scores to -infinity for the keys before its `first`.
  void (*hide)(Tile scores, float* first);
  // Fills a tile with `gain` where the draw is at least `rate`, and with 0
  // elsewhere.
  void (*draw)(const Draws& draws, float rate, float gain, Tile factors);
  // x *= factors, element by element.
  void (*scale)(Tile x, Tile factors);

  // One step of the online softmax. Raises each query's `peak` to its largest
  // score so far, turns scores into exp(score - peak), and adds those to `sum`.
  // What `sum` and `out` [size, queries] held is rescaled to the new peak.
  void (*weigh)(Tile scores, Visible visible, float* peak, float* sum,
                Tile out);
  // Turns scores into p = exp(score - lse), and dp into p * (dp - delta).
  // With a `cap` other than 0 the scores are capped ones, and dp also takes the
  // cap's slope.
  void (*weigh_grad)(Tile scores, Tile dp, Visible visible, float* lse,
                     float* delta, float cap);
};

}  // namespace shardwright::cpu

#endif  // SHARDWRIGHT_KERNELS_CPU_SIMD_TILE_LOOPS_H_

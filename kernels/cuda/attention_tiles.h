// The tile arithmetic of attention, in fp32 on the ordinary cores.
//
// A block owns some rows of one head, queries or keys, and streams the other
// kind past them a tile at a time. Its threads form a 16 x 16 square. A thread
// has the own rows y, y + 16, ...; of their scores it has the columns x,
// x + 16, ..., and of their results the quads x, x + 16, .... So the 16 threads
// that share a row lie in one warp. The widest heads have 8 in place of 16.

#ifndef SHARDWRIGHT_KERNELS_CUDA_ATTENTION_TILES_H_
#define SHARDWRIGHT_KERNELS_CUDA_ATTENTION_TILES_H_

#include <cstdint>

#include "shardwright/kernels/cuda/block.h"

namespace shardwright::cuda {

// Consecutive positions of one head, in a [batch, length, heads, size] tensor.
struct HeadRows {
  int64_t begin;  // The place of the first row.
  int64_t step;   // From row to row.
  int count;
};

// The rows in a tile, for heads of up to `width` elements. Wider heads get
// fewer rows, so that the backward pass fits the 99 KiB of shared memory that
// every supported GPU has.
constexpr int TileRows(int width) { return 4096 / width; }

// For heads of up to `Width` elements. It leaves the first `Reserved` bytes of
// shared memory alone.
template <int Width, int Reserved>
class Tiles {
  static_assert(Reserved % sizeof(Quad) == 0);

 public:
  static constexpr int kRows = TileRows(Width);  // In a tile.
  static constexpr int kSide = kRows < 16 ? kRows : 16;
  static constexpr int kOwn = kRows / kSide;  // Of those, a thread's.
  static constexpr int kOwnQuads = Width / kQuad / kSide;

  struct Scores {
    float at[kOwn][kOwn];
  };
  struct Results {
    Quad at[kOwn][kOwnQuads];
  };

  // For what is reserved, the scores and `tiles` tiles.
  static constexpr int SharedBytes(int tiles) {
    return Reserved +
           ((kScoreFloats + (tiles * kRows * kPitch * kQuad)) * sizeof(float));
  }

  __device__ explicit Tiles(int size)
      : size_(size), x_(ThreadIndex() % kSide), y_(ThreadIndex() / kSide) {}

  __device__ int row(int i) const { return y_ + (i * kSide); }
  __device__ int column(int j) const { return x_ + (j * kSide); }
  // True in one of the threads that share a row.
  __device__ bool leads() const { return x_ == 0; }

  template <typename Op>
  static __device__ float AcrossRow(float value) {
    return WarpReduce<Op>(value, 1, kSide);
  }

  // Fills a tile, padding it with zeros. The block must meet before, if it has
  // read the tile, and after.
  __device__ void Load(int tile, const Floats& x, const HeadRows& rows) const {
    for (int i = 0; i < kOwn; ++i) {
      for (int q = 0; q < kOwnQuads; ++q) {
        const int count = row(i) < rows.count ? Count(q) : 0;
        At(tile, row(i), column(q)) = x.Load<kQuad>(Place(rows, i, q), count);
      }
    }
  }

  __device__ void Store(const Floats& x, const HeadRows& rows,
                        const Results& results) const {
    for (int i = 0; i < kOwn; ++i) {
      for (int q = 0; q < kOwnQuads; ++q) {
        const int count = row(i) < rows.count ? Count(q) : 0;
        x.Store(Place(rows, i, q), count, results.at[i][q]);
      }
    }
  }

  // The dot product of own row i of tile `a` with the same row of tile `b`.
  __device__ float RowDot(int a, int b, int i) const {
    float sum = 0;
    for (int q = 0; q < kOwnQuads; ++q) {
      sum += Total(At(a, row(i), column(q)) * At(b, row(i), column(q)));
    }
    return AcrossRow<Add>(sum);
  }

  // The dot products of the rows of tile `own` with those of tile `other`.
  __device__ Scores Multiply(int own, int other) const {
    Scores scores = {};
    for (int q = 0; q * kQuad < size_; ++q) {
      Quad b[kOwn];
      for (int j = 0; j < kOwn; ++j) b[j] = At(other, column(j), q);
      for (int i = 0; i < kOwn; ++i) {
        const Quad a = At(own, row(i), q);
        for (int j = 0; j < kOwn; ++j) {
          for (int k = 0; k < kQuad; ++k) {
            scores.at[i][j] += a.at[k] * b[j].at[k];
          }
        }
      }
    }
    return scores;
  }

  // results += weights x tile, where the tile has `count` rows.
  __device__ void Accumulate(const Scores& weights, int tile, int count,
                             Results& results) const {
    float* shared = Shared();
    __syncwarp();  // The last call's readers have finished.
    for (int i = 0; i < kOwn; ++i) {
      for (int j = 0; j < kOwn; ++j) {
        shared[(row(i) * kScorePitch) + column(j)] = weights.at[i][j];
      }
    }
    __syncwarp();
    for (int r = 0; r < count; ++r) {
      for (int q = 0; q < kOwnQuads; ++q) {
        const Quad value = At(tile, r, column(q));
        for (int i = 0; i < kOwn; ++i) {
          results.at[i][q] =
              results.at[i][q] + (value * shared[(row(i) * kScorePitch) + r]);
        }
      }
    }
  }

  static __device__ void Scale(Results& results, int i, float factor) {
    for (Quad& quad : results.at[i]) quad = quad * factor;
  }

 private:
  // The padding spreads a column over the banks of shared memory.
  static constexpr int kPitch = (Width / kQuad) + 1;  // In quads.
  static constexpr int kScorePitch = kRows + kQuad;
  static constexpr int kScoreFloats = kRows * kScorePitch;

  static __device__ float* Shared() {
    return SharedFloats() + (Reserved / sizeof(float));
  }
  static __device__ Quad& At(int tile, int r, int quad) {
    auto* tiles = reinterpret_cast<Quad*>(Shared() + kScoreFloats);
    return tiles[(((tile * kRows) + r) * kPitch) + quad];
  }

  // How many elements of this thread's quad q the head has. Not above 0 past
  // the head's end.
  __device__ int Count(int q) const {
    return Remaining(int64_t{kQuad} * column(q), size_, kQuad);
  }
  __device__ int64_t Place(const HeadRows& rows, int i, int q) const {
    return rows.begin + (row(i) * rows.step) + (int64_t{kQuad} * column(q));
  }

  int size_;
  int x_;
  int y_;
};

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_KERNELS_CUDA_ATTENTION_TILES_H_

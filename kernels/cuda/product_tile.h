// One tile of a matrix product, in fp32 on the ordinary cores. It is for
// fp32 products whose sizes only the device knows, which cuBLASLt cannot take.

#ifndef SHARDWRIGHT_KERNELS_CUDA_PRODUCT_TILE_H_
#define SHARDWRIGHT_KERNELS_CUDA_PRODUCT_TILE_H_

#include <cstdint>

#include "shardwright/kernels/cuda/floats.h"

namespace shardwright::cuda {

// Where a tile's lines lie in one factor: rows of the left one, or columns of
// the right one. Each element of the result is the dot product of two lines.
struct Lines {
  Floats data;
  int64_t begin;   // The place of the first line's first element.
  int64_t stride;  // Between rows of the matrix as it is stored.
  int count;
  bool are_rows;  // Of the stored matrix. If not, they are its columns.
};

// A block's threads form a 16 x 16 square, and each keeps 8 x 8 sums: two quads
// of rows by two quads of columns, half a tile apart. The lines pass through
// shared memory a slice at a time. Each sum adds its terms in order.
class ProductTile {
 public:
  static constexpr int kSide = 128;

  static Grid GridOf(int64_t tiles) {
    return {.blocks = tiles,
            .threads = kThreads,
            .shared_bytes = 2 * kSliceFloats * sizeof(float)};
  }

  // Multiplies lines of `depth` elements. Every thread of the block must.
  __device__ ProductTile(const Lines& left, const Lines& right, int64_t depth)
      : rows_(left.count), columns_(right.count) {
    float* left_slice = SharedFloats();
    float* right_slice = left_slice + kSliceFloats;
    Share left_share = Fetch(left, 0, depth);
    Share right_share = Fetch(right, 0, depth);
    for (int64_t done = 0; done < depth; done += kDepth) {
      __syncthreads();  // The last slices' readers have finished.
      Put(left, left_share, left_slice);
      Put(right, right_share, right_slice);
      __syncthreads();
      // These loads travel during the arithmetic.
      left_share = Fetch(left, done + kDepth, depth);
      right_share = Fetch(right, done + kDepth, depth);
      AddProducts(left_slice, right_slice);
    }
  }

  // Writes the tile, or adds it, from place `begin` of `to` on.
  __device__ void Store(const Floats& to, int64_t begin, int64_t stride,
                        bool add) const {
#pragma unroll
    for (int i = 0; i < kOwnQuads * kQuad; ++i) {
      const int row = Row(i / kQuad) + (i % kQuad);
#pragma unroll
      for (int j = 0; j < kOwnQuads; ++j) {
        const int64_t place = begin + (row * stride) + Column(j);
        const int count =
            row < rows_ ? Remaining(Column(j), columns_, kQuad) : 0;
        to.Store(place, count,
                 to.Load<kQuad>(place, add ? count : 0) + sums_[i][j]);
      }
    }
  }

 private:
  static constexpr int kSquare = 16;
  static constexpr int kThreads = kSquare * kSquare;
  static constexpr int kOwnQuads = kSide / kSquare / kQuad;
  static constexpr int kDepth = 16;  // Of a slice.
  // A slice is [kDepth, kSide]. The padding spreads a line over the banks.
  static constexpr int kPitch = kSide + kQuad;
  static constexpr int kSliceFloats = kDepth * kPitch;
  static constexpr int kShareQuads = kDepth * kSide / kQuad / kThreads;

  // What one thread carries of a slice.
  struct Share {
    Quad at[kShareQuads];
  };

  // A place in a slice.
  struct Spot {
    int line;
    int element;
  };

  // Where this thread's quads of rows, and of columns, begin.
  static __device__ int Row(int quad) {
    return ((quad * kSquare) + (ThreadIndex() / kSquare)) * kQuad;
  }
  static __device__ int Column(int quad) {
    return ((quad * kSquare) + (ThreadIndex() % kSquare)) * kQuad;
  }

  // Where a quad of this thread's share begins. Quads, and neighbouring
  // threads, follow the stored rows.
  static __device__ Spot SpotOf(const Lines& lines, int quad) {
    const int n = ((quad * kThreads) + ThreadIndex()) * kQuad;
    return lines.are_rows ? Spot{n / kDepth, n % kDepth}
                          : Spot{n % kSide, n / kSide};
  }

  // The slice from element `first` on, with zeros wherever the lines end.
  static __device__ Share Fetch(const Lines& lines, int64_t first,
                                int64_t depth) {
    Share share;
#pragma unroll
    for (int q = 0; q < kShareQuads; ++q) {
      const Spot spot = SpotOf(lines, q);
      const int64_t element = first + spot.element;
      const int64_t place = lines.are_rows
                                ? (spot.line * lines.stride) + element
                                : (element * lines.stride) + spot.line;
      const int count = lines.are_rows
                            ? Remaining(element, depth, kQuad)
                            : Remaining(spot.line, lines.count, kQuad);
      const bool inside = spot.line < lines.count && element < depth;
      share.at[q] =
          lines.data.Load<kQuad>(lines.begin + place, inside ? count : 0);
    }
    return share;
  }

  static __device__ void Put(const Lines& lines, const Share& share,
                             float* slice) {
#pragma unroll
    for (int q = 0; q < kShareQuads; ++q) {
      const Spot spot = SpotOf(lines, q);
      const int place = (spot.element * kPitch) + spot.line;
      if (lines.are_rows) {
        for (int k = 0; k < kQuad; ++k) {
          slice[place + (k * kPitch)] = share.at[q].at[k];
        }
      } else {
        *reinterpret_cast<Quad*>(slice + place) = share.at[q];
      }
    }
  }

  static __device__ Quad QuadAt(const float* slice, int element, int line) {
    const int place = (element * kPitch) + line;
    return *reinterpret_cast<const Quad*>(slice + place);
  }

  __device__ void AddProducts(const float* left, const float* right) {
    for (int element = 0; element < kDepth; ++element) {
      Quad a[kOwnQuads];
      Quad b[kOwnQuads];
      for (int q = 0; q < kOwnQuads; ++q) {
        a[q] = QuadAt(left, element, Row(q));
        b[q] = QuadAt(right, element, Column(q));
      }
#pragma unroll
      for (int i = 0; i < kOwnQuads * kQuad; ++i) {
        for (int j = 0; j < kOwnQuads; ++j) {
          sums_[i][j] = sums_[i][j] + (b[j] * a[i / kQuad].at[i % kQuad]);
        }
      }
    }
  }

  int rows_;
  int columns_;
  Quad sums_[kOwnQuads * kQuad][kOwnQuads] = {};
};

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_KERNELS_CUDA_PRODUCT_TILE_H_

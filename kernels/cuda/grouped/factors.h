// How a tile's part of a factor gets from global memory, through shared memory,
// into the registers of a product on tensor cores.
//
// A line is a row of the left factor or a column of the right one, so each
// element of a result is the dot product of two lines. A tile has kSide lines
// of each factor. As a factor is stored, its lines are either rows or columns.

#ifndef SHARDWRIGHT_KERNELS_CUDA_GROUPED_FACTORS_H_
#define SHARDWRIGHT_KERNELS_CUDA_GROUPED_FACTORS_H_

#include <cstddef>
#include <cstdint>

#include "shardwright/kernels/cuda/grouped/problem.h"
#include "shardwright/kernels/cuda/grouped/tiling.h"
#include "shardwright/kernels/cuda/warp_matrix.h"

namespace shardwright::cuda::grouped {

// Some consecutive rows of a factor.
struct RowRange {
  // Where one of them is stored. Past the end, it is no row of any matrix.
  __device__ int Stored(int i) const {
    if (i >= count) return -1;
    return sources == nullptr ? first + i : sources[first + i];
  }

  int first;
  int count;
  const int32_t* sources = nullptr;
};

// A slice in shared memory has the factor's own layout, with `Chunks` chunks of
// 16 bytes in a row. Each thread copies the same chunk of a few of its rows.
template <int Chunks>
struct Slice {
  static constexpr int kChunkBytes = 16;
  static constexpr int kCopies = kSliceBytes / kChunkBytes / kThreads;

  static __device__ int OwnRow(int copy) {
    return (ThreadIndex() / Chunks) + (copy * (kThreads / Chunks));
  }
  static __device__ int OwnChunk() { return ThreadIndex() % Chunks; }

  // A row's chunks are permuted so that the same chunk of eight neighbouring
  // rows lies in different banks. The permutations repeat every eight rows.
  static __device__ int Offset(int row, int chunk) {
    const int permutation = Chunks >= 8 ? row % 8 : row % 8 * Chunks / 8;
    return ((row * Chunks) + (chunk ^ permutation)) * kChunkBytes;
  }

  // Starts to copy this thread's chunks, with zeros wherever `from` ends.
  template <bool Aligned>
  static __device__ void Copy(const Matrix& from, const int (&rows)[kCopies],
                              int column, std::byte* slice) {
    constexpr int kCopyBytes = kThreads * kChunkBytes;
    const auto* data = static_cast<const uint16_t*>(from.data) + column;
    const auto source = [&](int i) {
      return data + (int64_t{rows[i]} * from.width);
    };
    const auto is_present = [&](int i, int element) {
      return static_cast<unsigned>(rows[i]) <
                 static_cast<unsigned>(from.height) &&
             column + element < from.width;
    };
    const auto target = [first = slice + Offset(OwnRow(0), OwnChunk())](int i) {
      return reinterpret_cast<uint16_t*>(first + (ptrdiff_t{i} * kCopyBytes));
    };
    if constexpr (Aligned) {
#pragma unroll
      for (int i = 0; i < kCopies; ++i) {
        CopyAsync(target(i), source(i), is_present(i, 0));
      }
    } else {
#pragma unroll 1
      for (int element = 0; element < kChunk; ++element) {
        uint16_t values[kCopies];
#pragma unroll
        for (int i = 0; i < kCopies; ++i) {
          values[i] = is_present(i, element) ? source(i)[element] : 0;
        }
#pragma unroll
        for (int i = 0; i < kCopies; ++i) target(i)[element] = values[i];
      }
    }
  }
};

// Which 8 x 8 quarter of a 16 x 16 fragment a lane gives an address in. Each
// member is 0 or 1.
struct Quarter {
  // MultiplyAdd wants the quarters of its two factors in different orders.
  static __device__ Quarter OfLeft() { return {Lane() / 8 % 2, Lane() / 16}; }
  static __device__ Quarter OfRight() { return {Lane() / 16, Lane() / 8 % 2}; }

  int lines;
  int depth;
};

// The two classes below have one interface. CopyNext starts the copies of the
// next slice. Load gives the fragment of the 16 lines from `line` on, in the
// first or the second half of a slice's depth.

// Lines that are stored as rows.
class RowLines {
 public:
  __device__ RowLines(const Matrix& from, const RowRange& lines) : from_(from) {
#pragma unroll
    for (int i = 0; i < Layout::kCopies; ++i) {
      rows_[i] = lines.Stored(Layout::OwnRow(i));
    }
  }

  template <bool Aligned>
  __device__ void CopyNext(std::byte* slice) {
    Layout::Copy<Aligned>(from_, rows_, column_, slice);
    column_ += kSliceDepth;
  }

  static __device__ Fragment Load(const std::byte* slice, int line, int half,
                                  Quarter quarter) {
    const int own = Layout::Offset(Lane() % 8, (2 * half) + quarter.depth);
    const int before = Layout::Offset(8, 0) * ((line / 8) + quarter.lines);
    return LoadMatrices(slice + before + own);
  }

 private:
  using Layout = Slice<kSliceDepth / kChunk>;

  Matrix from_;
  int rows_[Layout::kCopies];
  int column_ = Layout::OwnChunk() * kChunk;
};

// Lines that are stored as the columns from `first` on, in some of the rows.
// If those `MayHaveSources`, they are found a slice ahead, so that no copy
// waits for the load of its source. That takes registers which the others
// cannot spare.
template <bool MayHaveSources = false>
class ColumnLines {
 public:
  __device__ ColumnLines(const Matrix& from, int first, const RowRange& depth)
      : from_(from),
        depth_(depth),
        column_(first + (Layout::OwnChunk() * kChunk)) {
    if (MayHaveSources) FindRows();
  }

  template <bool Aligned>
  __device__ void CopyNext(std::byte* slice) {
    if (!MayHaveSources) FindRows();
    Layout::Copy<Aligned>(from_, rows_, column_, slice);
    depth_.first += kSliceDepth;
    depth_.count -= kSliceDepth;
    if (MayHaveSources) FindRows();
  }

  static __device__ Fragment Load(const std::byte* slice, int line, int half,
                                  Quarter quarter) {
    const int own = Layout::Offset(Lane() % 8, (line / 8) + quarter.lines);
    const int before = Layout::Offset(8, 0) * ((2 * half) + quarter.depth);
    return LoadTransposed(slice + before + own);
  }

 private:
  using Layout = Slice<kSide / kChunk>;

  __device__ void FindRows() {
#pragma unroll
    for (int i = 0; i < Layout::kCopies; ++i) {
      rows_[i] = depth_.Stored(Layout::OwnRow(i));
    }
  }

  Matrix from_;
  RowRange depth_;  // What is left of it.
  int column_;
  int rows_[Layout::kCopies] = {};
};

}  // namespace shardwright::cuda::grouped

#endif  // SHARDWRIGHT_KERNELS_CUDA_GROUPED_FACTORS_H_

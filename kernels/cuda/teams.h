// Rows that stay in registers. A team of threads has a row, and each member up
// to N of its packs. Teams are as small as that allows, and a block has
// several.

#ifndef SHARDWRIGHT_KERNELS_CUDA_TEAMS_H_
#define SHARDWRIGHT_KERNELS_CUDA_TEAMS_H_

#include <algorithm>
#include <bit>
#include <cstdint>

#include "shardwright/kernels/cuda/block.h"

namespace shardwright::cuda {

// It is also the most threads of a block, so a thread can have 128 registers.
inline constexpr int kMaxTeamSize = 512;

// A thread's part of a row.
template <int N>
struct TeamRow {
  int64_t index;
  int64_t begin;  // The place of the row in its tensor.
  int first;      // The column of the thread's first pack.
  int step;
  int width;  // It is 0 for a team that has no row.

  __device__ bool exists() const { return width > 0; }
  __device__ bool leads() const { return exists() && first == 0; }

  // Calls visit(p, column) on each pack. The loop is unrolled, so that arrays
  // indexed by p stay in registers.
  template <typename Visit>
  __device__ void ForEachPack(const Visit& visit) const {
#pragma unroll
    for (int p = 0; p < N; ++p) {
      if (const int column = first + (p * step); column < width)
        visit(p, column);
    }
  }
};

template <int N>
class Teams {
 public:
  static bool Hold(int64_t width) {
    return width <= int64_t{N} * kPack * kMaxTeamSize;
  }

  // The width is a multiple of 8 that they hold.
  explicit Teams(const TensorType& type)
      : rows_(type.elements() / type.dim(-1)),
        width_(static_cast<int>(type.dim(-1))),
        size_(SizeFor(CeilDiv(width_ / kPack, N))),
        per_block_(std::max(1, kMaxBlockThreads / size_)) {}

  __host__ __device__ int64_t rows() const { return rows_; }
  __host__ __device__ int width() const { return width_; }
  __host__ __device__ int per_block() const { return per_block_; }

  // The grid in which each team has one row.
  Grid grid() const {
    return {.blocks = CeilDiv(rows_, per_block_),
            .threads = per_block_ * size_,
            .shared_bytes = kReduceBytes};
  }

  // The number of this thread's team, in its block.
  __device__ int number() const { return ThreadIndex() / size_; }

  // This thread's row, while its block has those from `top` on.
  __device__ TeamRow<N> RowFrom(int64_t top) const {
    const int64_t index = top + number();
    return {index, index * width_, ThreadIndex() % size_ * kPack, size_ * kPack,
            index < rows_ ? width_ : 0};
  }
  // Its row in grid().
  __device__ TeamRow<N> row() const {
    return RowFrom(BlockIndex() * per_block_);
  }

  // Turns each member's sums over its packs into means over the row. Every
  // thread of the block must call it.
  template <int M>
  __device__ Lanes<M> Means(Lanes<M> sums) const {
#pragma unroll
    for (float& sum : sums.at)
      sum = WarpReduce<Add>(sum, 1, size_ < kWarpSize ? size_ : kWarpSize);
    if (size_ > kWarpSize) {
      auto* by_warp = reinterpret_cast<Lanes<M>*>(SharedFloats());
      const int warps = size_ / kWarpSize;
      __syncthreads();  // The last call's readers have finished.
      if (ThreadIndex() % kWarpSize == 0)
        by_warp[ThreadIndex() / kWarpSize] = sums;
      __syncthreads();
      sums = {};
#pragma unroll 1
      for (int w = 0; w < warps; ++w)
        sums = sums + by_warp[(number() * warps) + w];
    }
    return Map([&](float sum) { return sum / static_cast<float>(width_); },
               sums);
  }

 private:
  // A power of two within a warp, or else whole warps.
  static int SizeFor(int64_t threads) {
    return threads < kWarpSize
               ? static_cast<int>(std::bit_ceil(static_cast<uint64_t>(threads)))
               : static_cast<int>(RoundUp(threads, kWarpSize));
  }

  int64_t rows_;
  int width_;
  int size_;
  int per_block_;
};

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_KERNELS_CUDA_TEAMS_H_

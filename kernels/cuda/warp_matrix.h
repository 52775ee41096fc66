// How the sums of a product on tensor cores lie in a warp's registers.

#ifndef SHARDWRIGHT_KERNELS_CUDA_WARP_MATRIX_H_
#define SHARDWRIGHT_KERNELS_CUDA_WARP_MATRIX_H_

#include "shardwright/kernels/cuda/launch.h"
#include "shardwright/kernels/cuda/tensor_cores.h"

namespace shardwright::cuda {

// The 16-bit elements that one copy moves: 16 bytes.
inline constexpr int kChunk = 8;

inline __device__ int Lane() { return ThreadIndex() % kWarpSize; }
inline __device__ int Warp() { return ThreadIndex() / kWarpSize; }

// A warp's matrix of fp32 values, spread over its lanes' registers. It has
// `Strips` strips of 16 rows. A lane has kLaneRows of the rows, and of each the
// same kLaneColumns columns.
template <int Strips, int Columns>
struct WarpMatrix {
  static constexpr int kLaneRows = 2 * Strips;
  static constexpr int kLaneColumns = Columns / 4;

  // Where this lane's row r and column c lie in the matrix.
  static __device__ int Row(int r) { return (8 * r) + (Lane() / 4); }
  static __device__ int Column(int c) {
    return (8 * (c / 2)) + (c % 2) + (2 * (Lane() % 4));
  }

  __device__ float& operator()(int r, int c) {
    return sums[r / 2][c / 2].at[(2 * (r % 2)) + (c % 2)];
  }

  // Calls visit(value, r, c) for each of this lane's values.
  template <typename Visit>
  __device__ void ForEach(const Visit& visit) {
#pragma unroll
    for (int c = 0; c < kLaneColumns; ++c) {
#pragma unroll
      for (int r = 0; r < kLaneRows; ++r) visit((*this)(r, c), r, c);
    }
  }

  Sums sums[Strips][Columns / 8] = {};
};

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_KERNELS_CUDA_WARP_MATRIX_H_

// The shared memory of the delta rule's kernels. It has some square tiles, of
// which the first passes results on to global memory, and then a chunk's gates.

#ifndef SHARDWRIGHT_KERNELS_CUDA_DELTA_TILING_H_
#define SHARDWRIGHT_KERNELS_CUDA_DELTA_TILING_H_

#include "shardwright/ir/dtype.h"
#include "shardwright/ir/limits.h"
#include "shardwright/kernels/catalog/delta_rule_workspace.h"
#include "shardwright/kernels/cuda/flash/tiling.h"

namespace shardwright::cuda::delta {

// A warp has 16 rows of each tile.
constexpr int ThreadsOf(DType dtype) {
  return 2 * catalog::DeltaTileSide(dtype);
}

// The most tiles along a key.
constexpr int KeyTilesOf(DType dtype) {
  return static_cast<int>(kMaxDeltaKeySize) / catalog::DeltaTileSide(dtype);
}

// Rows are padded, so that a column is spread over the banks.
constexpr int TileBytes(DType dtype) {
  const int side = catalog::DeltaTileSide(dtype);
  return side * (dtype == DType::kF32 ? 4 * (side + 1) : flash::PitchOf(side));
}

// There is room for the gates of two chunks.
constexpr int SharedBytes(DType dtype, int tiles) {
  return (tiles * TileBytes(dtype)) + (2 * catalog::DeltaTileSide(dtype) *
                                       catalog::CudaDeltaLayout::kGateBytes);
}

// No kernel has more tiles than this in 16 bits.
inline constexpr int kMostNarrowTiles = 9;

}  // namespace shardwright::cuda::delta

#endif  // SHARDWRIGHT_KERNELS_CUDA_DELTA_TILING_H_

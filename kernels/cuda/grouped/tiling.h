// The tile sizes of our grouped matmul on tensor cores.
//
// A block makes one square tile of a result, and each of its four warps keeps a
// quarter of that in registers. The factors pass through shared memory in
// slices of the depth, which is the axis that is summed over.

#ifndef SHARDWRIGHT_KERNELS_CUDA_GROUPED_TILING_H_
#define SHARDWRIGHT_KERNELS_CUDA_GROUPED_TILING_H_

namespace shardwright::cuda::grouped {

inline constexpr int kThreads = 128;
inline constexpr int kSide = 128;
inline constexpr int kWarpSide = kSide / 2;
inline constexpr int kSliceDepth = 32;
inline constexpr int kSliceBytes = 2 * kSide * kSliceDepth;

// A stage holds a slice of each factor. Two stages fill while one is read.
inline constexpr int kStages = 3;
inline constexpr int kStageBytes = 2 * kSliceBytes;
inline constexpr int kSharedBytes = kStages * kStageBytes;

// One block multiplies while the other starts up or stores its tile. Two fit in
// a multiprocessor of every supported GPU.
inline constexpr int kResidentBlocks = 2;

}  // namespace shardwright::cuda::grouped

#endif  // SHARDWRIGHT_KERNELS_CUDA_GROUPED_TILING_H_

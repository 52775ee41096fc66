#ifndef SHARDWRIGHT_KERNELS_CUDA_CUTLASS_TRIAL_H_
#define SHARDWRIGHT_KERNELS_CUDA_CUTLASS_TRIAL_H_

#include <cstdint>

#include "absl/status/status.h"
#include "shardwright/kernels/cuda/grouped/problem.h"
#include "shardwright/runtime/device.h"

namespace shardwright::cuda::grouped {

// Runs CUTLASS's kernel and ours on random numbers, in two cases of the same
// kind as `problem`. It fails if their results differ on a small case with
// uneven and empty groups, or if ours is clearly the faster on a large one. It
// leaves the problem's tensors alone. Its own memory, about 100 MiB at most, is
// freed on return.
absl::Status TryCutlass(int gpu, Stream& stream, const Problem& problem,
                        int64_t workspace_bytes);

}  // namespace shardwright::cuda::grouped

#endif  // SHARDWRIGHT_KERNELS_CUDA_CUTLASS_TRIAL_H_

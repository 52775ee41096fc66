#ifndef SHARDWRIGHT_RUNTIME_CUDA_HOST_STREAM_H_
#define SHARDWRIGHT_RUNTIME_CUDA_HOST_STREAM_H_

#include <memory>

#include "absl/status/statusor.h"
#include "shardwright/runtime/cuda/cuda_device.h"

namespace shardwright::cuda {

// A cpu::CpuStream that records and waits for `device`'s events.
//
// A CUDA stream, its shadow, does that for it, and the two keep in step through
// counters in pinned memory. So every order between two pieces of GPU work that
// passes through the thread is also one that CUDA can see, as NVIDIA demands of
// users of cuStreamWaitValue32. The thread never calls CUDA, so it cannot be
// held up by a call of another thread's that is waiting for the GPU.
absl::StatusOr<std::unique_ptr<Stream>> CreateHostStream(CudaDevice& device,
                                                         int threads);

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_RUNTIME_CUDA_HOST_STREAM_H_

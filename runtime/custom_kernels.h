#ifndef SHARDWRIGHT_RUNTIME_CUSTOM_KERNELS_H_
#define SHARDWRIGHT_RUNTIME_CUSTOM_KERNELS_H_

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "shardwright/runtime/kernel.h"

struct CUstream_st;  // NOLINT(readability-identifier-naming): CUDA's own name.

namespace shardwright {

// Runs tasks 0 to count - 1 on the rank's threads, and waits for them.
using ParallelFor = std::function<void(
    int64_t count, const std::function<void(int64_t)>& task)>;

// Several ranks call these at once. A kernel writes all of its outputs, and
// gives the same result when it is called again, as recomputation will.
struct CustomKernels {
  // Computes the outputs before it returns.
  std::function<absl::Status(const KernelCall&, const ParallelFor&)> cpu;
  // Queues work on the cudaStream_t, whose GPU is current. It may be captured
  // in a graph and replayed, so it must not wait for the GPU or allocate.
  std::function<absl::Status(const KernelCall&, CUstream_st*)> cuda;
};

// Adds to the kernels that the kernel libraries fall back on. RegisterOp calls
// it.
absl::Status AddCustomKernels(const std::string& op, CustomKernels kernels);
// Returns null if the op has no custom kernels.
const CustomKernels* FindCustomKernels(std::string_view op);

}  // namespace shardwright

#endif  // SHARDWRIGHT_RUNTIME_CUSTOM_KERNELS_H_

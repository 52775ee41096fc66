#ifndef SHARDWRIGHT_KERNELS_CUDA_LIBRARY_H_
#define SHARDWRIGHT_KERNELS_CUDA_LIBRARY_H_

#include <memory>

#include "absl/status/statusor.h"
#include "shardwright/runtime/kernel.h"

namespace shardwright::cuda {

// The kernels for the streams of a CudaDevice on `gpu`.
absl::StatusOr<std::unique_ptr<KernelLibrary>> CreateKernelLibrary(int gpu);

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_KERNELS_CUDA_LIBRARY_H_

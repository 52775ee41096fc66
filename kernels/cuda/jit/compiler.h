#ifndef SHARDWRIGHT_KERNELS_CUDA_JIT_COMPILER_H_
#define SHARDWRIGHT_KERNELS_CUDA_JIT_COMPILER_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "shardwright/kernels/cuda/jit/disk_cache.h"

namespace shardwright::cuda::jit {

// The file that NVRTC is loaded from.
absl::StatusOr<std::string> LocateLibrary();

// Of registers. A run is better off with a slow kernel than with none.
enum class Spills : uint8_t { kAllowed, kRefused };

// What the CUDA runtime loads for `source` on a GPU of this architecture, such
// as 90: machine code, or PTX for a GPU that is newer than NVRTC. The source
// may include the headers of this folder.
absl::StatusOr<std::string> Compile(const std::string& source, int architecture,
                                    const DiskCache& cache,
                                    Spills spills = Spills::kAllowed);

}  // namespace shardwright::cuda::jit

#endif  // SHARDWRIGHT_KERNELS_CUDA_JIT_COMPILER_H_

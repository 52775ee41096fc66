// CUTLASS calls this one function of the driver by name. Linking the driver
// would stop the program from starting on a machine without one, so the call
// goes through the runtime, which opens the driver at first use.

#include <cuda.h>
#include <cuda_runtime_api.h>

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
extern "C" [[gnu::visibility("hidden")]] CUresult cuDriverGetVersion(
    int* driverVersion) {
  return cudaDriverGetVersion(driverVersion) == cudaSuccess
             ? CUDA_SUCCESS
             : CUDA_ERROR_UNKNOWN;
}
// NOLINTEND(readability-identifier-naming)

// What this machine has of CUDA.

#ifndef SHARDWRIGHT_PLATFORM_CUDA_SURVEY_H_
#define SHARDWRIGHT_PLATFORM_CUDA_SURVEY_H_

#include <cuda_runtime_api.h>

#include <string>
#include <vector>

#include "shardwright/platform/platform.h"

namespace shardwright::cuda {

// Explains the result of a cudaGetDeviceCount that failed, or counted no GPU.
std::string WhyNoGpu(cudaError_t error);

// Describes the driver, each GPU, and each of NVIDIA's libraries that we open.
std::vector<Finding> Survey();

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_PLATFORM_CUDA_SURVEY_H_

#include "shardwright/platform/cuda/survey.h"

#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/kernels/cuda/cublas_lt.h"
#include "shardwright/kernels/cuda/cudnn/planner.h"
#include "shardwright/kernels/cuda/jit/compiler.h"
#include "shardwright/runtime/cuda/cuda_device.h"

#if SW_HAS_NCCL
#include "shardwright/comm/nccl/api.h"
#endif

namespace shardwright::cuda {
namespace {

std::string CudaVersion(int version) {
  return absl::StrCat(version / 1000, ".", version % 1000 / 10);
}

absl::StatusOr<std::string> DescribeGpu(int gpu) {
  cudaDeviceProp properties;
  SW_RETURN_IF_ERROR(Check(cudaGetDeviceProperties(&properties, gpu),
                           "cudaGetDeviceProperties"));
  return absl::StrCat(
      properties.name, ", compute capability ", properties.major, ".",
      properties.minor, ", ",
      FormatBytes(static_cast<int64_t>(properties.totalGlobalMem)));
}

absl::StatusOr<std::string> LocateNccl() {
#if SW_HAS_NCCL
  return SharedLibrary::Locate<Nccl>();
#else
  return Invalid("this program was built without NCCL");
#endif
}

}  // namespace

std::string WhyNoGpu(cudaError_t error) {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (error == cudaSuccess || error == cudaErrorNoDevice) {
    return "the NVIDIA driver sees none (check CUDA_VISIBLE_DEVICES)";
  }
  if (driver == 0 || error == cudaErrorStubLibrary) {
    return "this machine has no NVIDIA driver";
  }
  if (error == cudaErrorInsufficientDriver) {
    return absl::StrCat("the NVIDIA driver is for CUDA ", CudaVersion(driver),
                        " and this build needs one for CUDA ",
                        CudaVersion(CUDART_VERSION));
  }
  return cudaGetErrorString(error);
}

std::vector<Finding> Survey() {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  std::vector<Finding> findings = {
      {"CUDA",
       absl::StrCat(
           "built for ", CudaVersion(CUDART_VERSION),
           driver == 0 ? "" : ", with a driver for " + CudaVersion(driver))}};
  int gpus = 0;
  if (const cudaError_t error = cudaGetDeviceCount(&gpus);
      error != cudaSuccess || gpus == 0) {
    findings.push_back({"GPU", Invalid(WhyNoGpu(error))});
    gpus = 0;
  }
  for (int gpu = 0; gpu < gpus; ++gpu)
    findings.push_back({absl::StrCat("GPU ", gpu), DescribeGpu(gpu)});
  findings.insert(findings.end(),
                  {{"cuBLASLt", SharedLibrary::Locate<CublasLt>()},
                   {"cuDNN", cudnn::LocateLibrary()},
                   {"NVRTC", jit::LocateLibrary()},
                   {"NCCL", LocateNccl()}});
  return findings;
}

}  // namespace shardwright::cuda

// Our attention graphs under the real cuDNN, for an H100 that is only
// described.

#include <dlfcn.h>

#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "shardwright/ir/op.h"
#include "shardwright/kernels/cuda/cudnn/attention.h"
#include "shardwright/tests/train/files/testing.h"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the
// linker's names.
extern "C" cudaError_t __wrap_cudaGetDevice(int* gpu) {
  *gpu = 0;
  return cudaSuccess;
}

extern "C" cudaError_t __wrap_cudaGetDeviceProperties(
    cudaDeviceProp* properties, int /*gpu*/) {
  *properties = {};
  properties->major = 9;
  properties->multiProcessorCount = 132;
  return cudaSuccess;
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace shardwright::cuda {
namespace {

using testing::Must;

constexpr const char* kH100 = R"({
  "deviceName": "NVIDIA H100 80GB HBM3", "deviceVer": 900, "driverVer": 13000,
  "pciDeviceId": 0, "cudaDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1,
  "multiProcessorCount": 132, "smClockRateKHz": 1980000,
  "memClockRateKHz": 2619000, "l2CacheSize": 52428800, "warpSize": 32,
  "maxGridSize": [2147483647, 65535, 65535], "maxBlockSize": [1024, 1024, 64],
  "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048, "maxCtasPerSM": 32,
  "regsPerBlock": 65536, "maxRegistersPerSM": 65536,
  "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448,
  "reservedSharedMemoryPerBlock": 1024, "totalGlobalMem": 85031714816
})";

// What the kernel would ask for, with the workspace that the op's rule gives.
cudnn::Problem ProblemOf(const char* name, Signature signature) {
  // cuDNN finds it by its name, once it is loaded.
  REQUIRE(dlopen("tests/cuda/libcuda.so.1", RTLD_NOW) != nullptr);
  const OpDef& op = *FindOp(name);
  Must(InferTypes(op, signature));
  KernelCall call{name, signature.attributes};
  for (const TensorType& type : signature.inputs) call.inputs.push_back({type});
  cudnn::Problem problem = CudnnProblemOf(call);
  problem.workspace_bytes = op.workspace(signature, {DeviceKind::kCuda});
  return problem;
}

struct Model {
  const char* name;
  DType dtype;
  Shape q;
  int64_t key_heads;
  bool joined = false;
  int64_t window = 0;
  bool causal = true;
};

Signature ForwardOf(const Model& model) {
  TensorType q{model.dtype, model.q};
  TensorType k = q;
  k.shape[2] =
      model.joined ? q.dim(2) + (2 * model.key_heads) : model.key_heads;
  return {{model.joined ? k : q, k, k},
          {},
          {{"causal", model.causal},
           {"scale", 0.125},
           {"window", model.window},
           {"joined_heads", model.joined ? q.dim(2) : 0},
           {"cudnn", true}}};
}

TEST_CASE("cuDNN has engines for our graphs, within our workspace") {
  using enum DType;
  const Model model = GENERATE(
      Model{"GPT-2", kBF16, {64, 1024, 12, 64}, 12, /*joined=*/true},
      Model{"Qwen2.5-0.5B", kBF16, {32, 1024, 14, 64}, 2},
      Model{"Mistral-7B", kF16, {1, 8192, 32, 128}, 8, false, /*window=*/4096},
      Model{
          "a trial", kBF16, {2, 192, 4, 64}, 2, /*joined=*/true, /*window=*/16},
      Model{
          "an encoder", kBF16, {3, 77, 5, 40}, 5, false, 0, /*causal=*/false});
  INFO(model.name);
  Signature signature = ForwardOf(model);
  CHECK(cudnn::PlanForDescribed(kH100, ProblemOf("attention", signature))
            .status() == absl::OkStatus());
  const TensorType out{model.dtype, model.q};
  signature.inputs.insert(
      signature.inputs.end(),
      {out, {kF32, {out.dim(0), out.dim(2), out.dim(1)}}, out});
  const cudnn::Problem backward = ProblemOf("attention_grad", signature);
  // The rule is a bound, and not a wasteful one.
  CHECK(Must(cudnn::PlanForDescribed(kH100, backward)) >
        backward.workspace_bytes / 8);
}

TEST_CASE("cuDNN has none for a graph that it cannot run") {
  cudnn::Problem problem =
      ProblemOf("attention", ForwardOf({"", DType::kBF16, {2, 256, 4, 64}, 4}));
  problem.size -= 4;  // No multiple of 8.
  CHECK(!cudnn::PlanForDescribed(kH100, problem).ok());
}

}  // namespace
}  // namespace shardwright::cuda

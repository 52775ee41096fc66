// Our attention graphs under the real cuDNN, for GPUs that are only described.

#include <dlfcn.h>

#include "absl/strings/substitute.h"
#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "shardwright/kernels/catalog/attention.h"
#include "shardwright/kernels/cuda/cudnn/problem.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::cuda {
namespace {

struct Card {
  int architecture;
  int multiprocessors;
  int shared_kib;  // The most that a block can have.
  int threads;     // Of a multiprocessor.
};

constexpr Card kA100 = {80, 108, 163, 2048};
constexpr Card kRtx4090 = {89, 128, 99, 1536};
constexpr Card kH100 = {90, 132, 227, 2048};
constexpr Card kB200 = {100, 148, 227, 2048};
constexpr Card kRtx5090 = {120, 170, 99, 1536};

Card current_card;

}  // namespace
}  // namespace shardwright::cuda

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the
// linker's names.
extern "C" cudaError_t __wrap_cudaGetDevice(int* gpu) {
  *gpu = 0;
  return cudaSuccess;
}

extern "C" cudaError_t __wrap_cudaGetDeviceProperties(
    cudaDeviceProp* properties, int /*gpu*/) {
  const auto& card = shardwright::cuda::current_card;
  *properties = {};
  properties->major = card.architecture / 10;
  properties->minor = card.architecture % 10;
  properties->multiProcessorCount = card.multiprocessors;
  return cudaSuccess;
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace shardwright::cuda {
namespace {

using testing::Must;

absl::StatusOr<int64_t> Plan(const Card& card, const cudnn::Problem& problem) {
  // cuDNN finds it by its name, once it is loaded.
  REQUIRE(dlopen("tests/cuda/libcuda.so.1", RTLD_NOW) != nullptr);
  current_card = card;
  return cudnn::PlanForDescribed(
      absl::Substitute(R"({
  "deviceName": "described", "deviceVer": $00, "driverVer": 13000,
  "pciDeviceId": 0, "cudaDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1,
  "multiProcessorCount": $1, "smClockRateKHz": 1980000,
  "memClockRateKHz": 2619000, "l2CacheSize": 52428800, "warpSize": 32,
  "maxGridSize": [2147483647, 65535, 65535], "maxBlockSize": [1024, 1024, 64],
  "maxThreadsPerBlock": 1024, "maxThreadsPerSM": $2, "maxCtasPerSM": 32,
  "regsPerBlock": 65536, "maxRegistersPerSM": 65536,
  "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": $3,
  "reservedSharedMemoryPerBlock": 1024, "totalGlobalMem": 85031714816
})",
                       card.architecture, card.multiprocessors, card.threads,
                       card.shared_kib << 10),
      problem);
}

struct Model {
  const char* name;
  DType dtype;
  Shape q;
  int64_t key_heads;
  bool joined = false;
  bool packed = false;
  int64_t window = 0;
  bool causal = true;
};

// What the kernel would ask for, with the workspace that the plan gives it.
cudnn::Problem ProblemOf(const Model& model, bool backward, const Card& card) {
  const TensorType q{model.dtype, model.q};
  TensorType k = q;
  k.shape[2] =
      model.joined ? q.dim(2) + (2 * model.key_heads) : model.key_heads;
  Signature s{{model.joined ? k : q, k, k},
              {},
              {{"causal", model.causal},
               {"scale", 0.125},
               {"window", model.window},
               {"packed", model.packed},
               {"joined_heads", model.joined ? q.dim(2) : 0},
               {"kernel", std::string(catalog::kCudnn)}}};
  if (backward) {
    s.inputs.insert(s.inputs.end(),
                    {q, {DType::kF32, {q.dim(0), q.dim(2), q.dim(1)}}, q});
  }
  if (model.packed) s.inputs.push_back({DType::kI32, {q.dim(0), q.dim(1)}});
  const OpDef& op = *FindOp(backward ? "attention_grad" : "attention");
  Must(InferTypes(op, s));
  const catalog::KernelChoice kernel = catalog::ChooseKernel(
      op, s, {.device = DeviceKind::kCuda, .architecture = card.architecture});
  REQUIRE(kernel.name == catalog::kCudnn);
  KernelCall call{op.name, s.attributes};
  for (const TensorType& type : s.inputs) call.inputs.push_back({type});
  cudnn::Problem problem = cudnn::ProblemOf(call);
  // The call has no memory, so this is 0 less what lies before cuDNN's part.
  problem.workspace_bytes += kernel.workspace_bytes;
  return problem;
}

void CheckPlans(const Model& model, const Card& card) {
  CAPTURE(model.name, card.architecture);
  CHECK(Plan(card, ProblemOf(model, false, card)).status() == absl::OkStatus());
  const cudnn::Problem backward = ProblemOf(model, true, card);
  const absl::StatusOr<int64_t> needed = Plan(card, backward);
  REQUIRE(needed.status() == absl::OkStatus());
  // The rule is a bound, and not a wasteful one.
  CHECK(*needed > backward.workspace_bytes / 8);
}

using enum DType;

TEST_CASE(
    "cuDNN has engines for whole rows on every architecture, within our "
    "workspace") {
  const Card card = GENERATE(kA100, kRtx4090, kH100, kB200, kRtx5090);
  CheckPlans({"GPT-2", kBF16, {32, 1024, 12, 64}, 12, /*joined=*/true}, card);
  CheckPlans({"Qwen2.5-0.5B", kBF16, {32, 1024, 14, 64}, 2, /*joined=*/true},
             card);
  CheckPlans({.name = "Mistral-7B",
              .dtype = kF16,
              .q = {1, 8192, 32, 128},
              .key_heads = 8,
              .window = 4096},
             card);
}

TEST_CASE("cuDNN has engines for odd shapes, within our workspace") {
  const Card card = GENERATE(kA100, kH100);
  CheckPlans({.name = "a trial",
              .dtype = kBF16,
              .q = {2, 192, 4, 64},
              .key_heads = 2,
              .joined = true,
              .window = 16},
             card);
  CheckPlans({.name = "an encoder",
              .dtype = kBF16,
              .q = {3, 77, 5, 40},
              .key_heads = 5,
              .causal = false},
             card);
}

TEST_CASE(
    "cuDNN has engines for packed rows from Hopper on, within our workspace") {
  const Card card = GENERATE(kH100, kB200);
  CheckPlans({.name = "Qwen2.5-0.5B",
              .dtype = kBF16,
              .q = {4, 4096, 14, 64},
              .key_heads = 2,
              .packed = true},
             card);
  CheckPlans(
      {"GPT-2", kBF16, {8, 1024, 12, 64}, 12, /*joined=*/true, /*packed=*/true},
      card);
}

TEST_CASE(
    "cuDNN has engines for heads of 256 on Hopper, within our workspace") {
  CheckPlans({"whole rows", kBF16, {2, 2048, 8, 256}, 4}, kH100);
  CheckPlans({.name = "packed",
              .dtype = kBF16,
              .q = {2, 4096, 8, 256},
              .key_heads = 4,
              .packed = true,
              .window = 1024},
             kH100);
}

TEST_CASE("cuDNN has none for a graph that it cannot run") {
  cudnn::Problem problem =
      ProblemOf({"", kBF16, {2, 256, 4, 64}, 4}, false, kH100);
  problem.size -= 4;  // No multiple of 8.
  CHECK(!Plan(kH100, problem).ok());
}

}  // namespace
}  // namespace shardwright::cuda

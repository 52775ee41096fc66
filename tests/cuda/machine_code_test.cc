// What nvcc made of the kernels on tensor cores, as NVIDIA's disassembler shows
// it.

#include <cuda_occupancy.h>

#include <fstream>
#include <map>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "shardwright/kernels/cuda/delta/tiling.h"
#include "shardwright/kernels/cuda/flash/tiling.h"
#include "shardwright/kernels/cuda/grouped/tiling.h"

namespace shardwright::cuda::flash {
namespace {

using absl::StrContains;

struct Function {
  std::string resources;  // As in "REG:168 STACK:0 SHARED:0 LOCAL:0".
  std::string code;
};
// By architecture and mangled name.
using Functions = std::map<std::pair<int, std::string>, Function>;

Functions ReadListing() {
  std::ifstream file("tests/cuda/kernels.sass");
  Functions functions;
  int architecture = 0;
  Function* function = nullptr;
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("arch = sm_")) {
      architecture = std::stoi(line.substr(line.find('_') + 1));
    } else if (StrContains(line, "Function")) {
      const size_t name = line.find("_Z");
      function = &functions[{architecture,
                             line.substr(name, line.find(':', name) - name)}];
    } else if (function != nullptr) {
      (StrContains(line, " REG:") ? function->resources : function->code) +=
          line;
    }
  }
  return functions;
}

// The function whose mangled name has both parts.
const Function& Find(int architecture, const char* kernel,
                     const std::string& arguments) {
  static const Functions functions = ReadListing();
  for (const auto& [key, function] : functions) {
    if (key.first == architecture && StrContains(key.second, kernel) &&
        StrContains(key.second, arguments)) {
      return function;
    }
  }
  throw std::runtime_error("the listing has no such kernel");
}

// `type` is the number of the DType.
const Function& Find(int architecture, const char* kernel, int type,
                     int width) {
  return Find(architecture, kernel,
              absl::StrCat("DTypeE", type, "ELi", width, "E"));
}

TEST_CASE(
    "flash attention uses tensor cores, moves 16 bytes at a time and spills "
    "nothing") {
  const int architecture = GENERATE(80, 90);
  const char* kernel = GENERATE("Forward", "Backward");
  const auto [type, product] = GENERATE(std::pair(1, "HMMA.16816.F32.BF16 "),
                                        std::pair(2, "HMMA.16816.F32 "));
  const int width = GENERATE(64, 128, 256, 512);
  CAPTURE(architecture, kernel, type, width);
  const Function& function = Find(architecture, kernel, type, width);
  for (const char* instruction : {product, "LDSM.16.M88.4", "LDSM.16.MT88.4",
                                  "LDGSTS.E.BYPASS.128", "STG.E.128"}) {
    CAPTURE(instruction);
    CHECK(StrContains(function.code, instruction));
  }
  // Local memory is where spills go. Atomics would make runs differ.
  for (const char* instruction : {" LDL", " STL", " ATOM", " RED."}) {
    CAPTURE(instruction);
    CHECK_FALSE(StrContains(function.code, instruction));
  }
  CHECK(StrContains(function.resources, "STACK:0 "));
}

struct Gpu {
  int major;
  int minor;
  int runs;        // The architecture of the code that it runs.
  int shared_kib;  // Of a multiprocessor.
};

int ResidentBlocks(const Gpu& gpu, const std::string& resources, int threads,
                   int shared_bytes) {
  cudaOccDeviceProp device;
  device.computeMajor = gpu.major;
  device.computeMinor = gpu.minor;
  device.maxThreadsPerBlock = 1024;
  device.maxThreadsPerMultiprocessor = 1536;
  device.regsPerBlock = device.regsPerMultiprocessor = 64 << 10;
  device.warpSize = 32;
  device.numSms = 100;
  device.sharedMemPerBlock = 48 << 10;
  device.sharedMemPerMultiprocessor = gpu.shared_kib << 10;
  device.sharedMemPerBlockOptin = (gpu.shared_kib - 1) << 10;
  device.reservedSharedMemPerBlock = 1 << 10;

  cudaOccFuncAttributes function;
  function.maxThreadsPerBlock = threads;
  function.numRegs = std::stoi(resources.substr(resources.find("REG:") + 4));
  function.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
  function.maxDynamicSharedSizeBytes = shared_bytes;
  function.numBlockBarriers = 1;

  const cudaOccDeviceState state;
  cudaOccResult result;
  REQUIRE(cudaOccMaxActiveBlocksPerMultiprocessor(
              &result, &device, &function, &state, threads, shared_bytes) ==
          CUDA_OCC_SUCCESS);
  return result.activeBlocksPerMultiprocessor;
}

int ResidentBlocks(const Gpu& gpu, const char* kernel, const Tiling& tiling) {
  return ResidentBlocks(gpu, Find(gpu.runs, kernel, 1, tiling.width).resources,
                        kThreads, tiling.shared_bytes());
}

TEST_CASE("flash attention has the occupancy that docs/gpu.md states") {
  const int width = GENERATE(64, 128, 256, 512);
  const auto [kernel, tiling] =
      GENERATE_COPY(std::pair("Forward", ForwardTiling(width)),
                    std::pair("Backward", BackwardTiling(width)));
  CAPTURE(width, kernel);
  CHECK(ResidentBlocks({9, 0, 90, 228}, kernel, tiling) >= 2);
  CHECK(ResidentBlocks({8, 0, 80, 164}, kernel, tiling) >=
        (width == 256 ? 1 : 2));
  CHECK(ResidentBlocks({8, 9, 80, 100}, kernel, tiling) >= 1);
}

TEST_CASE(
    "the grouped matmul uses tensor cores, moves 16 bytes at a time, spills "
    "nothing and fits twice") {
  const Gpu gpu =
      GENERATE(Gpu{8, 0, 80, 164}, Gpu{8, 9, 80, 100}, Gpu{9, 0, 90, 228});
  const auto [type, product] = GENERATE(std::pair(1, "HMMA.16816.F32.BF16 "),
                                        std::pair(2, "HMMA.16816.F32 "));
  // The forward product, and the gradients of the input and of the weights.
  const int kind = GENERATE(0, 1, 2);
  CAPTURE(gpu.major, gpu.minor, type, kind);
  const std::string dtype = absl::StrCat("DTypeE", type, "E");
  const Function& function =
      kind == 2
          ? Find(gpu.runs, "WeightProduct", dtype)
          : Find(gpu.runs, kind == 0 ? "7ProductE0E" : "7ProductE1E", dtype);
  // Only a copy of 16 bytes can bypass L1. The wait leaves a batch in flight.
  for (const char* instruction :
       {product, "LDGSTS.E.BYPASS.", "DEPBAR.LE SB0, 0x1", "LDG.E.128",
        "STG.E.128"}) {
    CAPTURE(instruction);
    CHECK(StrContains(function.code, instruction));
  }
  CHECK(StrContains(function.code, "LDSM.16.M88.4") == (kind != 2));
  CHECK(StrContains(function.code, "LDSM.16.MT88.4") == (kind != 0));
  for (const char* instruction : {" LDL", " STL", " ATOM", " RED."}) {
    CAPTURE(instruction);
    CHECK_FALSE(StrContains(function.code, instruction));
  }
  CHECK(StrContains(function.resources, "STACK:0 "));
  CHECK(ResidentBlocks(gpu, function.resources, grouped::kThreads,
                       grouped::kSharedBytes) >= 2);
}

TEST_CASE(
    "the delta rule uses tensor cores, moves 16 bytes at a time and spills "
    "nothing") {
  const Gpu gpu =
      GENERATE(Gpu{8, 0, 80, 164}, Gpu{8, 9, 80, 100}, Gpu{9, 0, 90, 228});
  const auto [type, product] = GENERATE(std::pair(1, "HMMA.16816.F32.BF16 "),
                                        std::pair(2, "HMMA.16816.F32 "));
  const char* kernel =
      GENERATE("PrepareChunk", "WalkStates", "ReadStates", "WalkGradients",
               "GateGradients", "KeyGradients");
  CAPTURE(gpu.major, gpu.minor, type, kernel);
  const std::string dtype = absl::StrCat("DTypeE", type, "E");
  const Function& function = Find(gpu.runs, kernel, dtype);
  for (const char* instruction :
       {product, "LDSM.16.M88.4", "LDGSTS.E.BYPASS.", "STG.E.128"}) {
    CAPTURE(instruction);
    CHECK(StrContains(function.code, instruction));
  }
  for (const char* instruction : {" LDL", " STL", " ATOM", " RED."}) {
    CAPTURE(instruction);
    CHECK_FALSE(StrContains(function.code, instruction));
  }
  CHECK(StrContains(function.resources, "STACK:0 "));
  CHECK(ResidentBlocks(
            gpu, function.resources, delta::ThreadsOf(DType::kBF16),
            delta::SharedBytes(DType::kBF16, delta::kMostNarrowTiles)) >=
        (gpu.major == 9 ? 2 : 1));
}

TEST_CASE("CUTLASS's three kernels use wgmma and TMA, and spill nothing") {
  int kernels = 0;
  for (const auto& [key, function] : ReadListing()) {
    if (!StrContains(key.second, "GroupProblemShape")) continue;
    CAPTURE(++kernels);
    for (const char* instruction :
         {"HGMMA.64x256x16.F32.BF16", "UTMALDG", "UTMASTG"}) {
      CAPTURE(instruction);
      CHECK(StrContains(function.code, instruction));
    }
    CHECK(StrContains(function.resources, "STACK:0 "));
  }
  CHECK(kernels == 3);
}

}  // namespace
}  // namespace shardwright::cuda::flash

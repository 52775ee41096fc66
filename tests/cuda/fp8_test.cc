// Training with precision.matmul=fp8 through the CUDA device.

#include "shardwright/tests/parity/fp8.h"

#include "catch2/generators/catch_generators.hpp"
#include "shardwright/ir/fp8.h"
#include "shardwright/tests/cuda/gpus.h"
#include "shardwright/tests/engine/slicing.h"

namespace shardwright::cuda {
namespace {

TEST_CASE("fp8 on the GPU follows PyTorch", "[fp8]") {
  RequireGpus();
  if (!fp8::IsSupported(Must(Describe()).target)) SKIP("the GPU has no fp8");
  const auto [ranks, stage, micro] = GENERATE(table<int, int, int>(
      {{1, 0, 6}, {2, 1, 1}, {3, 2, 1}, {2, 3, 1}, {3, 3, 2}}));
  CAPTURE(ranks, stage, micro);
  EngineOptions options = parity::Fp8Options(ranks, stage, micro);
  options.device = DeviceKind::kCuda;
  options.threads.reset();
  if (ranks == 3 && stage == 3) {
    options = testing::Sliced(options);
    options.offload = {Tier::kHost, Tier::kHost, Tier::kHost};
  }
  // cuBLASLt rounds before it adds a bias, and tensor cores cut their sums
  // short. Either moves a few elements to the next fp8 number.
  const parity::Fp8Errors errors = parity::CompareFp8(options);
  CHECK(errors.loss < 2e-3);
  CHECK(errors.gradient < 0.05);
  CHECK(errors.update < 0.05);
}

}  // namespace
}  // namespace shardwright::cuda

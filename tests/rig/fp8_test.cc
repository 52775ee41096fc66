// What only an emulated machine can show of fp8.

#include "shardwright/tests/parity/fp8.h"

#include "catch2/generators/catch_generators.hpp"
#include "shardwright/tests/cuda/gpus.h"
#include "shardwright/tests/engine/models.h"
#include "shardwright/tests/rig/rig.h"

namespace shardwright::cuda {
namespace {

EngineOptions Fp8OnGpu(int ranks) {
  EngineOptions options = parity::Fp8Options(ranks, 3, 1);
  options.device = DeviceKind::kCuda;
  options.threads.reset();
  return options;
}

// Either way the sum is rounded before the bias is added, which moves a few
// elements to the next fp8 number.
TEST_CASE("fp8 trains with or without cuBLASLt's epilogues") {
  const bool epilogues = GENERATE(true, false);
  rig::Configure({.epilogues = epilogues});
  const parity::Fp8Errors errors = parity::CompareFp8(Fp8OnGpu(GENERATE(1, 2)));
  CHECK(errors.gradient < 0.05);
  CHECK(errors.update < 0.05);
  CHECK((rig::CountLaunches().epilogues > 0) == epilogues);
  CHECK(rig::CountLaunches().late_loads == 0);
}

TEST_CASE("a card without fp8 is refused by name") {
  rig::Configure({.card = "NVIDIA A100-SXM4-80GB", .architecture = 80});
  const nn::Llama model(testing::TinyLlama(), testing::kTinyLength);
  testing::CheckRefused(Engine::Compile(model, Fp8OnGpu(1)).status(),
                        {"NVIDIA A100-SXM4-80GB has 8.0", "precision.matmul"});
  rig::Configure({});
}

}  // namespace
}  // namespace shardwright::cuda

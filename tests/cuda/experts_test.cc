// A mixture of experts on tensor cores, against the CPU.

#include <set>
#include <string>

#include "catch2/generators/catch_generators.hpp"
#include "shardwright/tests/cuda/gpus.h"
#include "shardwright/tests/cuda/mixture.h"
#include "shardwright/tests/cuda/warnings.h"

namespace shardwright::cuda {
namespace {

std::set<std::string> GroupedKernelsOf(const PlanSummary& plan) {
  std::set<std::string> kernels;
  for (const PlanSummary::KernelTime& time : plan.kernels) {
    if (time.op.starts_with("matmul_grouped")) kernels.insert(time.kernel);
  }
  return kernels;
}

TEST_CASE("experts train on tensor cores as they do on the CPU", "[training]") {
  RequireGpus();
  const bool stacked = GENERATE(false, true);
  // Only the rows of the first are made of whole 16-byte chunks.
  const auto [width, compute] =
      GENERATE(std::pair(16, DType::kBF16), std::pair(7, DType::kBF16),
               std::pair(8, DType::kF16));
  const Mixture model(/*length=*/9, width, stacked);
  const testing::Outcome cpu =
      model.Step(Mixture::Options(DeviceKind::kCpu, compute));
  for (const testing::Layout layout :
       {testing::Layout{1, 0, 1}, {2, 3, 1}, {2, 1, 2}}) {
    CAPTURE(stacked, width, Name(compute), layout.ranks, layout.stage);
    EngineOptions options =
        Mixture::Options(DeviceKind::kCuda, compute, layout);
    options.compile.poison = true;
    if (layout.stage == 3) options.recompute = EngineOptions::Recompute::kFull;
    const Warnings warnings;
    const testing::Outcome gpu = model.Step(options);
    // Two right runs round differently, and an update sums such values.
    testing::CheckClose(gpu, cpu, compute == DType::kF16 ? 0x1p-8 : 0x1p-5);
    CHECK(GroupedKernelsOf(gpu.plan) == std::set<std::string>{"grouped_mma"});
    CHECK(warnings.text().empty());
  }
}

// On Hopper, so many rows go to CUTLASS.
TEST_CASE("experts with many rows train with no fallback", "[cutlass]") {
  RequireGpus();
  const Mixture model(/*length=*/170, /*width=*/16, GENERATE(false, true));
  const Warnings warnings;
  const testing::Outcome gpu =
      model.Step(Mixture::Options(DeviceKind::kCuda, DType::kBF16));
  testing::CheckClose(
      gpu, model.Step(Mixture::Options(DeviceKind::kCpu, DType::kBF16)),
      0x1p-5);
  CHECK(GroupedKernelsOf(gpu.plan) ==
        std::set<std::string>{Must(Describe()).target.architecture == 90
                                  ? "cutlass"
                                  : "grouped_mma"});
  CHECK(warnings.text().empty());
}

TEST_CASE("one launch for the experts' gradients changes no bit",
          "[training]") {
  RequireGpus();
  Mixture model(/*length=*/9, /*width=*/16, /*stacked=*/false);
  if (GENERATE(false, true)) Must(model.Freeze("moe.experts.2.w1.weight"));
  EngineOptions options =
      Mixture::Options(DeviceKind::kCuda, GENERATE(DType::kF32, DType::kBF16));
  const testing::Outcome merged = model.Step(options);

  EngineOptions offloaded = options;
  offloaded.offload.gradients = Tier::kHost;
  testing::CheckSameBits(model.Step(offloaded), merged);

  options.compile.disable = {"merge_expert_gradients"};
  const testing::Outcome apart = model.Step(options);
  testing::CheckSameBits(apart, merged);
  CHECK(merged.plan.compute_seconds < apart.plan.compute_seconds);
}

}  // namespace
}  // namespace shardwright::cuda

// When the experts get CUTLASS's kernel, and what happens where it fails.

#include <algorithm>
#include <string>

#include "catch2/generators/catch_generators.hpp"
#include "catch2/matchers/catch_matchers_string.hpp"
#include "shardwright/tests/cuda/gpus.h"
#include "shardwright/tests/cuda/mixture.h"
#include "shardwright/tests/cuda/warnings.h"
#include "shardwright/tests/rig/rig.h"

namespace shardwright::cuda {
namespace {

using Cutlass = rig::Options::Cutlass;

// Enough tokens for CUTLASS to be expected the faster.
constexpr int64_t kManyTokens = 170;

struct ExpertsRun {
  testing::Outcome outcome;
  int cutlass_launches = 0;
  std::string warnings;
};

ExpertsRun RunExperts(const Mixture& model, const rig::Options& machine,
                      const std::vector<std::string>& disabled = {},
                      testing::Layout layout = {}) {
  rig::Configure(machine);
  EngineOptions options =
      Mixture::Options(DeviceKind::kCuda, DType::kBF16, layout);
  options.compile.disable = disabled;
  const Warnings warnings;
  ExpertsRun run{model.Step(options)};
  run.cutlass_launches = rig::CountLaunches().cutlass;
  run.warnings = warnings.text();
  return run;
}

testing::Outcome OnCpu(const Mixture& model) {
  return model.Step(Mixture::Options(DeviceKind::kCpu, DType::kBF16));
}

TEST_CASE("with CUTLASS, sharded experts train as they do on the CPU") {
  const Mixture model(kManyTokens, 16, /*stacked=*/false);
  const ExpertsRun run = RunExperts(model, {}, {}, {.ranks = 2, .stage = 3});
  testing::CheckClose(run.outcome, OnCpu(model), 0x1p-5);
  CHECK(run.warnings.empty());
  // Each of the four micro-batches has nine products.
  CHECK(run.cutlass_launches > 4 * 9);
}

TEST_CASE("only Hopper gets CUTLASS, and only for enough rows") {
  const Mixture model(kManyTokens, 16, /*stacked=*/true);
  for (const ExpertsRun& run :
       {RunExperts(model, {.card = "A100", .architecture = 80}),
        RunExperts(model, {}, {"cutlass_experts"}),
        RunExperts(Mixture(9, 16, /*stacked=*/true), {})}) {
    CHECK(run.cutlass_launches == 0);
    CHECK(run.warnings.empty());
  }
}

TEST_CASE(
    "where CUTLASS fails its trial, our kernel takes over with a warning") {
  using Catch::Matchers::ContainsSubstring;
  const auto [fault, reason] =
      GENERATE(std::pair(Cutlass::kNoKernel, "there is no kernel"),
               std::pair(Cutlass::kSlow, "slower than our kernel"),
               std::pair(Cutlass::kDropsLastRow, "its result is off"));
  const Mixture model(kManyTokens, 16, /*stacked=*/true);
  const ExpertsRun run = RunExperts(model, {.cutlass = fault});
  CHECK_THAT(run.warnings,
             ContainsSubstring("warning: experts run without CUTLASS") &&
                 ContainsSubstring(reason));
  if (fault == Cutlass::kDropsLastRow) {
    // The other two products are right, and keep CUTLASS.
    testing::CheckClose(run.outcome, OnCpu(model), 0x1p-5);
  } else {
    testing::CheckSameBits(run.outcome,
                           RunExperts(model, {}, {"cutlass_experts"}).outcome);
    CHECK(std::ranges::count(run.warnings, '\n') == 1);
  }
}

}  // namespace
}  // namespace shardwright::cuda

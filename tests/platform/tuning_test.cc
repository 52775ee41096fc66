// Tuning on the rig, by a clock that only counts launches.

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "catch2/catch_approx.hpp"
#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "shardwright/engine/run_setup.h"
#include "shardwright/engine/training_plan.h"
#include "shardwright/planner/gpu_profiles.h"
#include "shardwright/platform/calibrate/tune.h"
#include "shardwright/tests/cuda/warnings.h"
#include "shardwright/tests/engine/models.h"
#include "shardwright/tests/io/testing.h"
#include "shardwright/tests/rig/rig.h"

namespace shardwright {
namespace {

using absl::StrContains;
using testing::Must;

// What the clock makes of each launch.
struct Speeds {
  std::array<double, rig::kAlgorithms> flops = {1e4, 1e4, 1e4};
  double cudnn_seconds = 1;
  double kernel_seconds = 1;  // Of any kernel of ours.
};

nn::Llama TunedModel() {
  return {{.vocab_size = 64,
           .hidden_size = 16,
           .intermediate_size = 24,
           .num_hidden_layers = 1,
           .num_attention_heads = 2,
           .num_key_value_heads = 1,
           .head_dim = 8},
          testing::kTinyLength};
}

EngineOptions OptionsFor(const MachineProfile& profile, int64_t micro = 2) {
  EngineOptions options = testing::Sgd(0.1, 4, {.micro = micro});
  options.device = DeviceKind::kCuda;
  options.threads.reset();
  options.machine = profile;
  options.compile.cuda_graphs = false;
  return options;
}

absl::StatusOr<Program> StepOf(const EngineOptions& options) {
  const RunSetup setup = Must(Resolve(options, /*to_run=*/false));
  return Must(PlanModel(TunedModel(), setup)).main().program;
}

absl::StatusOr<Program> UsualStep(const MachineProfile& profile) {
  return StepOf(OptionsFor(profile));
}

absl::StatusOr<MachineProfile> Tune(const Speeds& speeds,
                                    const MachineProfile& start = H100Profile(),
                                    const StepOfProfile& plan = UsualStep) {
  rig::Configure({});
  return TuneKernels(
      Must(Resolve({}, /*to_run=*/true)).machine, start, plan, [&] {
        const rig::Launches launches = rig::CountLaunches();
        double seconds = (launches.cudnn * speeds.cudnn_seconds) +
                         (launches.kernels * speeds.kernel_seconds);
        for (int i = 0; i < rig::kAlgorithms; ++i)
          seconds +=
              static_cast<double>(launches.matmul_flops[i]) / speeds.flops[i];
        return seconds;
      });
}

struct TunedRun {
  testing::Outcome outcome;
  rig::Launches launches;
  std::string warnings;
};

TunedRun RunWith(const EngineOptions& options,
                 const rig::Options& machine = {}) {
  rig::Configure(machine);
  const cuda::Warnings warnings;
  const testing::Integers tokens = {1, 5, 9, 2, 6, 3, 8, 4, 7, 0};
  const testing::Outcome outcome = testing::Train(
      TunedModel(), options,
      {{{"tokens", tokens},
        {"targets", testing::Integers(tokens.rbegin(), tokens.rend())}}});
  return {outcome, rig::CountLaunches(), warnings.text()};
}

double SecondsOn(std::string_view kernel, const PlanSummary& plan) {
  double seconds = 0;
  for (const PlanSummary::KernelTime& time : plan.kernels)
    seconds += time.kernel == kernel ? time.seconds : 0;
  return seconds;
}

TEST_CASE("the fastest algorithm is stored with its rate, priced and bound") {
  const int fastest = GENERATE(0, 1, 2);
  Speeds speeds;
  speeds.flops[fastest] = 3e4;
  const MachineProfile profile = Must(Tune(speeds));
  Must(CheckProfile(profile));
  CHECK(profile.card == "emulated H100");
  CHECK(profile.bf16_flops == H100Profile().bf16_flops);
  const TunedKernel& down = profile.kernels.at(
      "matmul bf16[10,16] bf16[10,24] bf16[16,24] -> bf16[10,16] transpose_b "
      "addend");
  CHECK(down.kernel == "cublaslt");
  CHECK(down.flops == 3e4);
  CHECK(down.algorithm ==
        (fastest == 0 ? ""
                      : absl::StrCat("130100/", fastest, ".0.0.0.0.0.0.0.0")));

  const TunedRun run = RunWith(OptionsFor(profile));
  CHECK(run.warnings.empty());
  CHECK(run.outcome.plan.notes.empty());
  // Three products for each weight, on two micro-batches of 10 tokens.
  constexpr int64_t kWeights = 16 * (32 + 16 + (3 * 24) + 64);
  std::array<int64_t, rig::kAlgorithms> expected{};
  expected[fastest] = kWeights * 3 * 2 * 20;
  CHECK(run.launches.matmul_flops == expected);
  CHECK(SecondsOn("cublaslt", run.outcome.plan) ==
        Catch::Approx(static_cast<double>(expected[fastest]) / 3e4));
}

TEST_CASE("fp8 matmuls get the fastest algorithm too") {
  const auto in_fp8 = [](const MachineProfile& profile) {
    EngineOptions options = OptionsFor(profile);
    options.precision.matmul = EngineOptions::Matmul::kFp8;
    return options;
  };
  const MachineProfile profile = Must(Tune(
      {.flops = {1e4, 3e4, 1e4}}, H100Profile(),
      [&](const MachineProfile& so_far) { return StepOf(in_fp8(so_far)); }));
  CHECK(std::ranges::any_of(profile.kernels, [](const auto& entry) {
    return entry.first.starts_with("matmul_fp8");
  }));
  const TunedRun run = RunWith(in_fp8(profile));
  CHECK(run.warnings.empty());
  CHECK(run.launches.matmul_flops[0] == 0);
  CHECK(run.launches.matmul_flops[1] > 0);
}

TEST_CASE("a gain within the noise does not replace the library's choice") {
  const MachineProfile profile = Must(Tune({.flops = {1e4, 1.005e4, 1e4}}));
  REQUIRE(!profile.kernels.empty());
  for (const auto& [call, tuned] : profile.kernels)
    CHECK(tuned.algorithm.empty());
}

TEST_CASE("attention gets the kernel that was the faster") {
  const bool cudnn_wins = GENERATE(true, false);
  const MachineProfile profile =
      Must(Tune({.cudnn_seconds = cudnn_wins ? 0.25 : 100}));
  const TunedRun run = RunWith(OptionsFor(profile));
  CHECK((run.launches.cudnn > 0) == cudnn_wins);
  // Forward and backward, on two micro-batches.
  CHECK(SecondsOn("cudnn", run.outcome.plan) ==
        Catch::Approx(cudnn_wins ? 4 * 0.25 : 0).epsilon(0.01));
  CHECK((SecondsOn("flash", run.outcome.plan) > 3.9) == !cudnn_wins);

  // A winner that is disabled lends its rate to no other kernel.
  EngineOptions options = OptionsFor(profile);
  options.compile.disable = {cudnn_wins ? "cudnn_attention"
                                        : "flash_attention"};
  const double other = SecondsOn(cudnn_wins ? "flash" : "cudnn",
                                 Must(Engine::Plan(TunedModel(), options)));
  CHECK((other > 0 && other < 1e-3));
}

TEST_CASE("an algorithm that cuBLASLt does not propose here is not run") {
  MachineProfile profile = Must(Tune({.flops = {1e4, 1e4, 3e4}}));
  const TunedRun tuned = RunWith(OptionsFor(profile));
  const auto check = [&](const rig::Options& machine) {
    const TunedRun run = RunWith(OptionsFor(profile), machine);
    CHECK(run.launches.matmul_flops[0] == tuned.launches.matmul_flops[2]);
    CHECK(StrContains(run.warnings,
                      absl::StrCat("cuBLASLt ", machine.cublas_version,
                                   " does not propose")));
    CHECK(run.outcome.plan.step_seconds == tuned.outcome.plan.step_seconds);
    testing::CheckSameBits(run.outcome, tuned.outcome);
    return run.outcome.plan.notes;
  };
  CHECK(check({.cublas_version = 130200}).empty());
  CHECK(StrContains(check({.card = "other H100", .algorithms = 2}).at(0),
                    "were timed on the emulated H100"));
  // A process gives each warning once, so this needs a version of its own.
  for (auto& [call, kernel] : profile.kernels) {
    if (!kernel.algorithm.empty())
      kernel.algorithm = "130300/2.0.9.1.0.0.0.0.0";
  }
  check({.cublas_version = 130300});
}

TEST_CASE("a hand-edited kernel that cannot take a call is passed over") {
  MachineProfile profile = Must(Tune({}));
  const TunedRun tuned = RunWith(OptionsFor(profile));
  for (auto& [call, kernel] : profile.kernels) kernel.kernel = "fastest";
  const TunedRun run = RunWith(OptionsFor(profile));
  testing::CheckSameBits(run.outcome, tuned.outcome);
  CHECK(
      StrContains(run.outcome.plan.notes.at(0), "the profile has no time for"));
}

TEST_CASE(
    "tuning follows a plan that its rates change, and adds to a profile") {
  const auto is_tuned = [](const MachineProfile& profile, int64_t micro) {
    return Must(Engine::Plan(TunedModel(), OptionsFor(profile, micro)))
        .notes.empty();
  };
  const MachineProfile moved =
      Must(Tune({}, H100Profile(), [](const MachineProfile& profile) {
        return StepOf(OptionsFor(profile, profile.kernels.empty() ? 1 : 4));
      }));
  CHECK(is_tuned(moved, 4));
  CHECK(!is_tuned(moved, 2));
  MachineProfile added = Must(Tune({}, moved));
  CHECK((is_tuned(added, 2) && is_tuned(added, 4)));

  added.card = "NVIDIA L4";
  testing::CheckRefused(Tune({}, added).status(), {"timed on the NVIDIA L4"});
}

}  // namespace
}  // namespace shardwright

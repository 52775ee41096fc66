// Joined projections and a padded head, against the CPU, which has neither.

#include <algorithm>
#include <random>
#include <string>
#include <vector>

#include "catch2/generators/catch_generators.hpp"
#include "shardwright/models/llama/llama.h"
#include "shardwright/nn/lora.h"
#include "shardwright/tests/cuda/gpus.h"
#include "shardwright/tests/engine/models.h"
#include "shardwright/tests/engine/slicing.h"

namespace shardwright::cuda::joined_test {

constexpr int64_t kTokens = 12;
constexpr int64_t kSamples = 8;

nn::LlamaConfig Joinable() {
  return {.vocab_size = 67,
          .hidden_size = 16,
          .intermediate_size = 56,
          .num_hidden_layers = 2,
          .num_attention_heads = 2,
          .num_key_value_heads = 1,
          .head_dim = 16,
          // Where a pair hardly rotates, the gradient of k's bias cancels, and
          // leaves only rounding errors to compare.
          .rope_theta = 4,
          .initializer_range = 0.1,
          .tie_word_embeddings = true,
          .mlp_bias = true,
          .qkv_bias = true};
}

// The second step starts from biases that are not zero.
std::vector<Batch> TwoBatches() {
  std::mt19937 random(1);
  std::vector<Batch> batches;
  for (int step = 0; step < 2; ++step) {
    testing::Integers tokens(kSamples * kTokens);
    for (int32_t& token : tokens) token = static_cast<int32_t>(random() % 67);
    batches.push_back(
        {{"tokens", tokens},
         {"targets", testing::Integers(tokens.rbegin(), tokens.rend())}});
  }
  return batches;
}

EngineOptions OnCpu(DType compute) {
  EngineOptions options = testing::Sgd(0.2, kSamples, {.micro = kSamples});
  options.precision.compute = compute;
  return options;
}

EngineOptions OnGpus(DType compute, testing::Layout layout) {
  EngineOptions options = testing::Sgd(0.2, kSamples, layout);
  options.precision.compute = compute;
  options.device = DeviceKind::kCuda;
  options.threads.reset();
  options.compile.poison = true;
  return options;
}

bool Joins(const testing::Outcome& outcome) {
  return std::ranges::count(outcome.plan.kernels, "joined_matmul",
                            &PlanSummary::KernelTime::op) > 0;
}

// Two right bf16 runs round differently, and an update sums such values.
double ToleranceFor(DType compute) {
  return compute == DType::kF32 ? 1e-4 : 0x1p-5;
}

TEST_CASE("joined projections give the CPU's updates in every layout",
          "[training][joined]") {
  RequireGpus();
  const DType compute = GENERATE(DType::kF32, DType::kBF16);
  const nn::Llama model(Joinable(), kTokens);
  const testing::Outcome cpu =
      testing::Train(model, OnCpu(compute), TwoBatches());
  CHECK(!Joins(cpu));
  const auto check = [&](const EngineOptions& options) {
    const testing::Outcome gpu = testing::Train(model, options, TwoBatches());
    CHECK(Joins(gpu));
    testing::CheckClose(gpu, cpu, ToleranceFor(compute));
  };
  // Three ranks pad their shards, which keeps the gathered weights apart.
  for (const testing::Layout layout :
       {testing::Layout{1, 0, 8}, {1, 0, 2}, {2, 1, 1}, {2, 3, 1}, {3, 3, 1}}) {
    CAPTURE(Name(compute), layout.ranks, layout.stage, layout.micro);
    check(OnGpus(compute, layout));
  }
  EngineOptions options = OnGpus(compute, {1, 0, 2});
  check(testing::Sliced(options));
  options.offload = {Tier::kHost, Tier::kHost, Tier::kHost, Tier::kDevice,
                     Tier::kHost};
  check(options);
}

TEST_CASE("joined gradients travel in 16 bits", "[training][joined]") {
  RequireGpus();
  const nn::Llama model(Joinable(), kTokens);
  EngineOptions options = OnGpus(DType::kBF16, {2, 3, 1});
  options.precision.reduce = DType::kBF16;
  const testing::Outcome joined = testing::Train(model, options, TwoBatches());
  CHECK(Joins(joined));
  options.compile.disable = {"join_projections"};
  testing::CheckClose(joined, testing::Train(model, options, TwoBatches()),
                      0x1p-5);
}

TEST_CASE("frozen projections are joined beside adapted ones",
          "[training][joined]") {
  RequireGpus();
  nn::Llama model(Joinable(), kTokens);
  // The scale lifts the update of A well above the rounding of its weights.
  Must(nn::AddLora(
      model,
      {.rank = 3, .alpha = 24, .targets = std::vector<std::string>{"q_proj"}}));
  const testing::Outcome gpu =
      testing::Train(model, OnGpus(DType::kF32, {2, 3, 2}), TwoBatches());
  CHECK(Joins(gpu));
  testing::CheckClose(
      gpu, testing::Train(model, OnCpu(DType::kF32), TwoBatches()), 1e-4);
}

TEST_CASE("offloading changes no bit of joined projections",
          "[offload][joined]") {
  RequireGpus();
  const nn::Llama model(Joinable(), kTokens);
  EngineOptions options = OnGpus(DType::kBF16, {GENERATE(1, 2), 3, 2});
  const testing::Outcome plain = testing::Train(model, options, TwoBatches());
  options.offload = {Tier::kHost, Tier::kHost, Tier::kHost, Tier::kDevice,
                     Tier::kHost};
  testing::CheckSameBits(testing::Train(model, options, TwoBatches()), plain);
}

}  // namespace shardwright::cuda::joined_test

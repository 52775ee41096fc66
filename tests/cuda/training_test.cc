// Whole training runs through the CUDA device.

#include <cmath>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "catch2/generators/catch_generators.hpp"
#include "shardwright/engine/engine.h"
#include "shardwright/models/llama/llama.h"
#include "shardwright/nn/lora.h"
#include "shardwright/tests/cuda/gpus.h"
#include "shardwright/tests/engine/models.h"
#include "shardwright/tests/engine/slicing.h"
#include "shardwright/tests/io/testing.h"
#include "shardwright/tests/mesh/meshes.h"
#include "shardwright/tests/parity/parity.h"

namespace shardwright::cuda {
namespace {

constexpr int64_t kLength = 13;
constexpr int64_t kBatch = 5;
const nn::LlamaConfig kConfig = {.vocab_size = 53,
                                 .hidden_size = 21,
                                 .intermediate_size = 37,
                                 .num_hidden_layers = 2,
                                 .num_attention_heads = 6,
                                 .num_key_value_heads = 2,
                                 .head_dim = 10,
                                 .initializer_range = 0.1,
                                 .tie_word_embeddings = true,
                                 .mlp_bias = true};

Batch RandomBatch(int seed) {
  std::mt19937 random(seed);
  std::vector<int32_t> tokens;
  std::vector<int32_t> targets;
  for (int i = 0; i < kBatch * kLength; ++i) {
    tokens.push_back(static_cast<int32_t>(random() % kConfig.vocab_size));
    targets.push_back(i % 7 == 3 ? -100 : (tokens.back() * 3) % 50);
  }
  return {{"tokens", tokens}, {"targets", targets}};
}

// Named lists of numbers: the losses, the norms, and each parameter's change.
using Run = std::map<std::string, std::vector<float>>;

// SGD without clipping, as Adam would hide a wrongly scaled gradient.
const nn::OptimizerOptions kSgd = {.type = nn::OptimizerType::kSgd,
                                   .lr = 0.1,
                                   .weight_decay = 0.01,
                                   .clip_norm = 0};
// For comparing bits, where its state is one more thing to get right.
const nn::OptimizerOptions kAdamW = {.lr = 0.01};

Run Train(EngineOptions options, const nn::OptimizerOptions& optimizer = kSgd,
          const nn::LlamaConfig& config = kConfig) {
  options.batch.global = kBatch;
  options.optimizer = optimizer;
  const nn::Llama model(config, kLength);
  Engine engine = Must(Engine::Compile(model, options));
  Run first;
  for (const nn::Parameter* parameter : model.parameters()) {
    first[parameter->name()] = Must(engine.ReadParameter(parameter->name()));
  }
  Run run;
  for (int step = 0; step < 3; ++step) {
    const StepResult result = Must(engine.Step(RandomBatch(step)));
    run["loss"].push_back(result.loss);
    run["grad_norm"].push_back(result.grad_norm);
  }
  run["loss"].push_back(
      static_cast<float>(Must(engine.Evaluate(RandomBatch(9))).loss));
  for (const auto& [name, before] : first) {
    std::vector<float>& change = run[name] = Must(engine.ReadParameter(name));
    for (size_t i = 0; i < change.size(); ++i) change[i] -= before[i];
  }
  return run;
}

double RelativeError(const std::vector<float>& actual,
                     const std::vector<float>& expected) {
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    error += std::pow(double{actual.at(i)} - expected[i], 2);
    size += std::pow(double{expected[i]}, 2);
  }
  return std::sqrt(error / size);
}

TEST_CASE("a tiny Llama trains as on the CPU", "[training]") {
  RequireGpus();
  const DType compute = GENERATE(DType::kF32, DType::kBF16);
  // Two right bf16 runs can round any value differently, by up to 2^-8 of it.
  // A scalar averages many such values, and a change sums them with signs.
  const double scalar_limit = compute == DType::kF32 ? 1e-5 : 0x1p-8;
  const double change_limit = compute == DType::kF32 ? 1e-4 : 0x1p-5;
  const Run cpu =
      Train({.precision = {compute}, .device = DeviceKind::kCpu, .threads = 1});

  struct Layout {
    int ranks;
    int stage;
    int64_t micro;
  };
  for (const auto [ranks, stage, micro] :
       {Layout{1, 0, 5}, Layout{1, 3, 2}, Layout{2, 0, 1}, Layout{2, 1, 2},
        Layout{2, 2, 1}, Layout{2, 3, 1}, Layout{3, 3, 2}}) {
    const Run gpu = Train({.batch = {.micro = micro},
                           .precision = {compute},
                           .device = DeviceKind::kCuda,
                           .ranks = ranks,
                           .sharding = {stage}});
    for (const auto& [name, expected] : cpu) {
      CAPTURE(Name(compute), ranks, stage, micro, name);
      const bool scalar = name == "loss" || name == "grad_norm";
      CHECK(RelativeError(gpu.at(name), expected) <=
            (scalar ? scalar_limit : change_limit));
    }
  }
}

TEST_CASE("fp16 and narrow reductions train as on the CPU", "[training]") {
  RequireGpus();
  const DType reduce = GENERATE(DType::kF32, DType::kBF16, DType::kF16);
  const int stage = GENERATE(0, 3);
  EngineOptions options = {
      .batch = {.micro = 2},
      .precision = {DType::kF16, reduce, {.initial = 1024}},
      .device = DeviceKind::kCpu,
      .ranks = 2,
      .threads = 1,
      .sharding = {stage}};
  const Run cpu = Train(options);
  options.device = DeviceKind::kCuda;
  options.threads.reset();
  // A change sums values that each run may round differently.
  const double limit = reduce == DType::kBF16 ? 0x1p-5 : 0x1p-8;
  for (const auto& [name, values] : Train(options)) {
    CAPTURE(Name(reduce), stage, name);
    CHECK(RelativeError(values, cpu.at(name)) <= limit);
  }
}

TEST_CASE("an overflow on the GPU changes nothing, and is named",
          "[training]") {
  RequireGpus();
  const nn::Llama model(kConfig, kLength);
  Engine engine = Must(
      Engine::Compile(model, {.batch = {kBatch, 2},
                              .precision = {.compute = DType::kF16,
                                            .loss_scale = {.initial = 0x1p30,
                                                           .hysteresis = 1,
                                                           .min = 0x1p30}},
                              .device = DeviceKind::kCuda,
                              .ranks = 2,
                              .sharding = {3}}));
  const std::string& name = model.parameters().front()->name();
  const std::vector<float> before = Must(engine.ReadParameter(name));
  CHECK(Must(engine.Step(RandomBatch(0))).skipped);
  CHECK(Must(engine.ReadParameter(name)) == before);
  CHECK(engine.CheckProgress().message().find("cross_entropy") !=
        std::string_view::npos);
}

TEST_CASE("overlap and reuse of memory change no bit", "[training]") {
  RequireGpus();
  EngineOptions options = {.batch = {.micro = 1},
                           .device = DeviceKind::kCuda,
                           .ranks = 2,
                           .sharding = {3}};
  const Run overlapped = Train(options);
  options.compile = {.serial = true, .poison = true};
  CHECK(Train(options) == overlapped);
}

TEST_CASE("no offload changes a bit on the GPU", "[offload]") {
  RequireGpus();
  using enum Tier;
  const testing::Scratch disk;
  const DType compute = GENERATE(DType::kF32, DType::kBF16);
  // Heads are what the rig takes longest over, and offloading does not see
  // them.
  nn::LlamaConfig config = kConfig;
  config.num_attention_heads = config.num_key_value_heads = 1;
  int turn = 0;
  std::map<int, Run> plain;  // By ranks.
  for (const Tier optimizer : kTiers) {
    for (const Tier parameters : kTiers) {
      for (const Tier activations : {kDevice, kHost}) {
        // Pairs of neighbours share their ranks, to keep the cases few.
        const int ranks = 1 + (turn++ / 2 % 2);
        CAPTURE(Name(compute), ranks, optimizer, parameters, activations);
        EngineOptions options = {.batch = {.micro = 1},
                                 .precision = {compute},
                                 .device = DeviceKind::kCuda,
                                 .ranks = ranks,
                                 .memory = {.disk = {disk.path()}},
                                 .sharding = {3}};
        if (!plain.contains(ranks))
          plain[ranks] = Train(options, kAdamW, config);
        options.offload = {optimizer, parameters, activations, kDevice,
                           optimizer};
        CHECK(Train(options, kAdamW, config) == plain[ranks]);
      }
    }
  }
}

// The host's kernels round differently from the GPU's, so it is only close.
TEST_CASE("an update on the host matches one on the GPU", "[offload]") {
  RequireGpus();
  const testing::Scratch disk;
  EngineOptions options = {.batch = {.micro = 1},
                           .precision = {DType::kF32},
                           .device = DeviceKind::kCuda,
                           .ranks = 2,
                           .memory = {.disk = {disk.path()}},
                           .sharding = {3}};
  const Run expected = Train(options);
  for (const Tier tier : {Tier::kHost, Tier::kDisk}) {
    options.offload = {tier, tier, Tier::kHost, Tier::kHost, Tier::kHost};
    options.throttle = {.host = 1e9, .disk = 1e9};
    for (const auto& [name, values] : Train(options)) {
      CAPTURE(tier, name);
      CHECK(RelativeError(values, expected.at(name)) <= 1e-4);
    }
  }
}

TEST_CASE("bf16 state is rounded with the CPU's draws", "[training]") {
  RequireGpus();
  // The gradient is x, and every product is exact, so only the draws can
  // differ. Each shard begins inside a block of draws, and has several pieces.
  const testing::Sketch model({16384}, {{16384}}, nn::Init::Normal(1),
                              [](Tensor x, const testing::Sketch::Weights& w,
                                 nn::Inputs&) { return x * w[0]; });
  const std::vector<Batch> batches(3, {{"x", testing::RandomFloats(16384)}});
  EngineOptions options = testing::Sgd(64, 1);
  options.optimizer.momentum = 0.5;
  options.precision = {
      .compute = DType::kF32, .moments = DType::kBF16, .master = DType::kBF16};
  const testing::Outcome cpu = testing::Train(model, options, batches);
  options.device = DeviceKind::kCuda;
  options.threads.reset();
  options.ranks = 3;
  options.sharding.stage = 3;
  CHECK((testing::Train(model, options, batches).weights == cpu.weights));
  for (const Tier site : {Tier::kDevice, Tier::kHost}) {
    options.offload = {.optimizer = Tier::kHost, .update = site};
    CHECK((testing::Train(model, options, batches).weights == cpu.weights));
  }
}

TEST_CASE("training matches PyTorch", "[parity]") {
  RequireGpus();
  const DType compute = GENERATE(DType::kF32, DType::kBF16);
  for (const parity::Case& test : parity::kCases) {
    parity::Check(test, {.device = DeviceKind::kCuda, .compute = compute});
    parity::Check(test, {.device = DeviceKind::kCuda,
                         .compute = compute,
                         .ranks = 2,
                         .stage = 3,
                         .micro = 2});
  }
}

TEST_CASE("LoRA with dropout trains in slices as it does whole on the CPU",
          "[training]") {
  RequireGpus();
  nn::LlamaConfig config = kConfig;
  config.intermediate_size = 70;
  nn::Llama model(config, kLength);
  // The scale lifts the update of A well above the rounding of its weights.
  Must(nn::AddLora(model, {.rank = 3, .alpha = 24, .dropout = 0.3}));
  const std::vector<Batch> batches(3, RandomBatch(0));
  EngineOptions options = testing::Sgd(0.1, kBatch, {.micro = 3});
  const testing::Outcome whole = testing::Train(model, options, batches);
  options.device = DeviceKind::kCuda;
  options.threads.reset();
  options.precision.compute = DType::kF32;
  testing::CheckClose(testing::Train(model, testing::Sliced(options), batches),
                      whole, 1e-4);
}

TEST_CASE("slices of the sequence match PyTorch", "[parity]") {
  RequireGpus();
  const DType compute = GENERATE(DType::kF32, DType::kBF16);
  for (const char* model : {"tied", "gpt2"}) {
    parity::Check(
        {model, "sgd"},
        {.device = DeviceKind::kCuda, .compute = compute, .sliced = true});
  }
}

TEST_CASE("a mesh matches PyTorch", "[parity][long]") {
  RequireGpus();
  testing::CheckEveryModel(
      {.device = DeviceKind::kCuda,
       .ranks = 2,
       .stage = 3,
       .degrees = GENERATE(Degrees{.expert = 2}, Degrees{.context = 2},
                           Degrees{.tensor = 2})});
}

TEST_CASE("each family matches PyTorch", "[parity][long]") {
  RequireGpus();
  for (const parity::Case& test : parity::kFamilies) {
    parity::Check(
        test,
        {.device = DeviceKind::kCuda, .ranks = 3, .stage = 3, .micro = 2});
    parity::Check(test, {.device = DeviceKind::kCuda, .fuses = false});
  }
}

TEST_CASE("the families with ops of their own work in bf16", "[parity][long]") {
  RequireGpus();
  for (const char* model : {"qwen3_5", "gemma2", "gemma4", "gpt_oss", "phi3"}) {
    parity::Check({model, "sgd"},
                  {.device = DeviceKind::kCuda, .compute = DType::kBF16});
  }
}

TEST_CASE("Muon matches PyTorch's", "[parity]") {
  RequireGpus();
  const auto check = [](const parity::Case& test, parity::Layout layout) {
    layout.device = DeviceKind::kCuda;
    layout.micro = 6;
    parity::Check(test, layout);
  };
  const auto& [llama, experts] = parity::kMuon;
  check(llama, {.ranks = 1,
                .stage = 0,
                .offload = {.optimizer = Tier::kHost, .update = Tier::kHost}});
  check(llama, {.compute = DType::kBF16, .ranks = 2, .stage = 0});
  check(llama, {.ranks = 2, .stage = 3, .frugal = true});
  check(experts, {.ranks = 2, .stage = 1});
}

TEST_CASE("adapters match PEFT", "[parity]") {
  RequireGpus();
  const auto check = [](const parity::Case& test, parity::Layout layout) {
    layout.device = DeviceKind::kCuda;
    layout.micro = 4;
    parity::Check(test, layout);
  };
  const auto& [llama, gpt2, mixtral] = parity::kAdapters;
  check(llama, {.ranks = 1, .stage = 0, .recomputes = true});
  check(llama, {.ranks = 2, .stage = 3, .frugal = true});
  check(gpt2, {.ranks = 3, .stage = 1});
  check(mixtral, {.ranks = 2, .stage = 2});
}

TEST_CASE("adapters on a 4-bit base match PEFT", "[parity]") {
  RequireGpus();
  const auto& [llama, gpt2] = parity::kQuantized;
  parity::Check(llama, {.device = DeviceKind::kCuda});
  parity::Check(llama, {.device = DeviceKind::kCuda,
                        .ranks = 2,
                        .stage = 3,
                        .micro = 3,
                        .frugal = true});
  parity::Check(gpt2, {.device = DeviceKind::kCuda, .ranks = 3, .stage = 1});
}

}  // namespace
}  // namespace shardwright::cuda

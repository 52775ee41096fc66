// What is asked of cuDNN, cuBLASLt's epilogues and CUDA graphs, and what
// happens where they fail.

#include <iostream>
#include <random>
#include <sstream>

#include "catch2/generators/catch_generators.hpp"
#include "catch2/matchers/catch_matchers_string.hpp"
#include "shardwright/nn/gpt2.h"
#include "shardwright/nn/llama.h"
#include "shardwright/tests/cuda/gpus.h"
#include "shardwright/tests/rig/rig.h"
#include "shardwright/tests/train/engine/models.h"

namespace shardwright::cuda {
namespace {

using Catch::Matchers::ContainsSubstring;
using testing::CheckClose;
using testing::CheckSameBits;
using Cudnn = rig::Options::Cudnn;

constexpr int64_t kLength = 20;
// Padded on the GPU.
constexpr int64_t kVocabulary = 67;

nn::Gpt2 MakeGpt2() {
  nn::Gpt2Config config;
  config.vocab_size = kVocabulary;
  config.n_positions = kLength;
  config.n_embd = 16;
  config.n_layer = 1;
  config.n_head = 2;
  config.n_inner = 24;
  config.attn_pdrop = config.embd_pdrop = config.resid_pdrop = 0;
  config.initializer_range = 0.2;
  return {config, kLength};
}

nn::Llama MakeWindowed() {
  nn::LlamaConfig config = testing::TinyLlama();
  config.vocab_size = kVocabulary;
  config.num_hidden_layers = 1;
  config.head_dim = 8;
  config.sliding_window = 18;
  return {config, kLength};
}

EngineOptions OnGpu(int ranks = 1) {
  EngineOptions options = testing::Sgd(0.1, 6, {.ranks = ranks, .stage = 3});
  options.device = DeviceKind::kCuda;
  options.threads.reset();
  options.precision.compute = DType::kBF16;
  return options;
}

struct Result {
  testing::Outcome outcome;
  rig::Launches launches;
  std::string warnings;
};

Result Train(const nn::Model& model, const EngineOptions& options,
             const rig::Options& machine = {}) {
  std::mt19937 random(1);
  std::vector<Batch> batches;
  // The last step has fewer micro-steps than those that were captured.
  for (const int samples : {6, 6, 3}) {
    testing::Integers tokens(samples * kLength);
    for (int32_t& token : tokens)
      token = static_cast<int32_t>(random() % kVocabulary);
    batches.push_back(
        {{"tokens", tokens},
         {"targets", testing::Integers(tokens.rbegin(), tokens.rend())}});
  }
  rig::Configure(machine);
  const std::ostringstream written;
  std::streambuf* const before = std::cerr.rdbuf(written.rdbuf());
  Result result{testing::Train(model, options, batches)};
  std::cerr.rdbuf(before);
  result.launches = rig::CountLaunches();
  result.warnings = written.str();
  return result;
}

TEST_CASE(
    "with cuDNN, epilogues and padding, a model trains as it does unfused on "
    "the CPU") {
  const auto check = [](const nn::Model& model) {
    EngineOptions plain = testing::Sgd(0.1, 6);
    plain.precision.compute = DType::kBF16;
    plain.compile.disable = testing::FusionPasses();
    const Result gpu = Train(model, OnGpu());
    // Two right bf16 runs round differently, and an update sums such values.
    CheckClose(gpu.outcome, Train(model, plain).outcome, 0x1p-5);
    CHECK(gpu.warnings.empty());
    // Two of them are the trial's.
    CHECK(gpu.launches.cudnn > 2);
    return gpu.launches;
  };
  CHECK(check(MakeGpt2()).epilogues > 0);
  check(MakeWindowed());
}

TEST_CASE("where cuDNN fails, our kernel takes over with a warning") {
  const auto [fault, reason] = GENERATE(
      std::pair(Cudnn::kAbsent, "there is no cuDNN"),
      std::pair(Cudnn::kNoEngine, "there is no engine"),
      std::pair(Cudnn::kWideWindow, "result 0 of its attention is off"),
      std::pair(Cudnn::kWrongKeyGradient,
                "result 1 of its attention_grad is off"));
  const nn::Llama model = MakeWindowed();
  EngineOptions own = OnGpu();
  own.compile.disable = {"cudnn_attention"};
  const Result expected = Train(model, own, {.cudnn = fault});
  CHECK(expected.warnings.empty());
  CHECK(expected.launches.cudnn == 0);

  const Result actual = Train(model, OnGpu(), {.cudnn = fault});
  CheckSameBits(actual.outcome, expected.outcome);
  CHECK_THAT(actual.warnings,
             ContainsSubstring("warning: attention runs without cuDNN") &&
                 ContainsSubstring(reason));
  CHECK(std::ranges::count(actual.warnings, '\n') == 1);
}

TEST_CASE(
    "where cuBLASLt has no epilogue, our kernels add the bias and apply GELU") {
  const nn::Gpt2 model = MakeGpt2();
  const Result without = Train(model, OnGpu(), {.epilogues = false});
  CHECK(without.launches.epilogues == 0);
  CheckClose(without.outcome, Train(model, OnGpu()).outcome, 0x1p-5);
}

TEST_CASE("graphs save launches, and change no bit") {
  const int ranks = GENERATE(1, 2);
  const nn::Gpt2 model = MakeGpt2();
  EngineOptions options = OnGpu(ranks);
  const Result replayed = Train(model, options);
  options.compile.cuda_graphs = false;
  const Result launched = Train(model, options);
  CheckSameBits(replayed.outcome, launched.outcome);
  CHECK(launched.launches.graphs == 0);
  CHECK(replayed.launches.graphs > 0);
  CHECK(replayed.launches.kernels + replayed.launches.graphs <
        launched.launches.kernels * 3 / 4);
}

TEST_CASE("where nothing can be captured, the run goes on with a warning") {
  const nn::Gpt2 model = MakeGpt2();
  const Result result = Train(model, OnGpu(), {.graphs = false});
  CHECK_THAT(result.warnings, ContainsSubstring("cannot be captured"));
  CheckSameBits(result.outcome, Train(model, OnGpu()).outcome);
}

TEST_CASE("the peak rate counts each GPU once") {
  rig::Configure({});
  const auto peak = [](int ranks) {
    return Must(Engine::Compile(MakeGpt2(), OnGpu(ranks))).PeakFlops();
  };
  // The rig has two GPUs with 100 of Hopper's multiprocessors at 1.5 GHz.
  CHECK(peak(1) == 614.4e12);
  CHECK(peak(3) == 2 * 614.4e12);
}

}  // namespace
}  // namespace shardwright::cuda

// What is asked of cuDNN, cuBLASLt's epilogues and CUDA graphs, and what
// happens where they fail.

#include <numeric>
#include <random>

#include "catch2/generators/catch_generators.hpp"
#include "catch2/matchers/catch_matchers_string.hpp"
#include "shardwright/models/gpt2/gpt2.h"
#include "shardwright/models/llama/llama.h"
#include "shardwright/nn/lora.h"
#include "shardwright/tests/cuda/gpus.h"
#include "shardwright/tests/cuda/warnings.h"
#include "shardwright/tests/engine/models.h"
#include "shardwright/tests/rig/rig.h"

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
  const Warnings warnings;
  Result result{testing::Train(model, options, batches)};
  result.launches = rig::CountLaunches();
  result.warnings = warnings.text();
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

TEST_CASE("joined sums and rotations save launches, and train alike") {
  const auto saved = [](const nn::Model& model, const char* pass) {
    EngineOptions options = OnGpu();
    options.batch.micro = 6;
    options.precision.compute = DType::kF32;
    options.compile.cuda_graphs = false;
    const Result joined = Train(model, options);
    options.compile.disable = {pass};
    const Result apart = Train(model, options);
    CheckClose(joined.outcome, apart.outcome);
    return (apart.launches.kernels - joined.launches.kernels) / 3;  // A step.
  };
  // Three norms each have two sums, and two of them that of the projection
  // before. A host adds one launch for all its sums. GELU's gradient has one.
  CHECK(saved(MakeGpt2(), "fuse_sums") == (3 * 2) + 2 - 3 + 1);
  // One in each direction.
  CHECK(saved(MakeWindowed(), "fuse_rotations") == 2);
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

TEST_CASE("a cuDNN whose captured graphs would go wrong is not used") {
  const Result old = Train(MakeWindowed(), OnGpu(), {.cudnn_version = 91500});
  CHECK(old.launches.cudnn == 0);
  CHECK_THAT(old.warnings,
             ContainsSubstring("it is version 9.15.0, and 9.15.1"));
  CHECK(
      Train(MakeWindowed(), OnGpu(), {.cudnn_version = 91501}).launches.cudnn >
      2);
}

TEST_CASE("cuDNN gets the long samples of a packed row, and no others") {
  nn::LlamaConfig config = testing::TinyLlama();
  config.num_hidden_layers = 1;
  config.num_attention_heads = config.num_key_value_heads = 1;
  config.head_dim = 16;
  constexpr int kRow = 4096;
  testing::Integers positions(kRow);
  // An eighth of the row is long.
  std::iota(positions.begin(), positions.begin() + 512, 0);
  std::iota(positions.begin() + 512, positions.begin() + 1023, 0);
  std::iota(positions.end() - 520, positions.end(), 0);
  rig::Configure({});
  EngineOptions options = OnGpu();
  options.batch.global = 1;
  Engine engine =
      Must(Engine::Compile(nn::Llama(config, kRow, nn::Row::kPacked), options));
  const auto samples = [&] {
    const int before = rig::CountLaunches().ragged_samples;
    const testing::Integers ones(kRow, 1);
    Must(engine.Evaluate(
        {{"tokens", ones}, {"targets", ones}, {"positions", positions}}));
    return rig::CountLaunches().ragged_samples - before;
  };
  CHECK(samples() == 2);
  positions[1100] = 250;  // This query looks into other samples.
  CHECK(samples() == 0);
}

TEST_CASE("each product of a joined projection is one call of cuBLASLt") {
  nn::LlamaConfig config = testing::TinyLlama();
  config.vocab_size = kVocabulary;
  config.hidden_size = 16;
  config.intermediate_size = 24;
  config.num_hidden_layers = config.num_key_value_heads = 1;
  config.num_attention_heads = 2;
  config.head_dim = 8;
  config.qkv_bias = true;
  nn::Llama model(config, kLength);
  const auto per_micro_step = [&](EngineOptions options) {
    options.compile.cuda_graphs = false;
    // On two ranks, the last step has a micro-batch that only fills a gap.
    return Train(model, options).launches.matmuls /
           (options.ranks == 1 ? 15.0 : 16.0);
  };
  // The head, attention's two layers and the MLP's two have three products
  // each. The last few classes of the padded head take one more.
  constexpr int kJoined = (5 * 3) + 1;
  EngineOptions options = OnGpu();
  CHECK(per_micro_step(options) == kJoined);
  options.compile.disable = {"join_projections"};
  CHECK(per_micro_step(options) == kJoined + (3 * 3));

  for (const int stage : {0, 1, 2, 3}) {
    CAPTURE(stage);
    options = OnGpu(2);
    options.sharding.stage = stage;
    CHECK(per_micro_step(options) == kJoined);
  }
  options = OnGpu();
  options.offload = {Tier::kHost, Tier::kHost, Tier::kDevice, Tier::kDevice,
                     Tier::kHost};
  CHECK(per_micro_step(options) == kJoined);

  // The frozen layers have two products each. The embedding needs no gradient,
  // so attention's have one. The adapter has five.
  Must(nn::AddLora(model,
                   {.rank = 2, .targets = std::vector<std::string>{"o_proj"}}));
  CHECK(per_micro_step(OnGpu()) == (3 * 2) + (2 * 1) + 5);
}

TEST_CASE("no step waits for cuBLASLt to load a kernel") {
  CHECK(Train(MakeGpt2(), OnGpu(2)).launches.late_loads == 0);
}

TEST_CASE("a run plans with its card's profile, or says whose it borrows") {
  const auto plan = [](const char* card, int architecture) {
    rig::Configure({.card = card, .architecture = architecture});
    return Must(Engine::Compile(MakeGpt2(), OnGpu())).plan();
  };
  const PlanSummary known = plan("NVIDIA A100-SXM4-80GB", 80);
  CHECK(known.machine == "a100");
  CHECK(known.notes.empty());
  CHECK(plan("NVIDIA H200", 90).machine == "h200");
  const PlanSummary other = plan("NVIDIA RTX A1000", 86);
  CHECK(other.machine == "rtx4090");
  CHECK_THAT(other.notes.at(0),
             ContainsSubstring("no built-in profile of the NVIDIA RTX A1000"));
}

TEST_CASE("the budget is what is free, in coarse steps") {
  constexpr int64_t kMiB = 1 << 20;
  const auto compile = [](int64_t foreign_bytes) {
    rig::Configure({.foreign_bytes = foreign_bytes});
    return Engine::Compile(MakeGpt2(), OnGpu());
  };
  // The context's usual share lies within the allowance.
  CHECK(Must(compile(600 * kMiB)).plan().budget.device == 16384 * kMiB);
  for (const int64_t foreign : {4000 * kMiB, 4200 * kMiB}) {
    const PlanSummary plan = Must(compile(foreign)).plan();
    CHECK(plan.budget.device - plan.memory.reserved == 11776 * kMiB);
    CHECK_THAT(plan.notes.at(0), ContainsSubstring("partly in use"));
  }
  CHECK_THAT(compile(16000 * kMiB).status().ToString(),
             ContainsSubstring("stop other programs"));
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
  CHECK(result.launches.late_loads > 0);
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

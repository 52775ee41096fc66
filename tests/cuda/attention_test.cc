// A packed fine-tune, through each kernel that its attention can have.

#include <random>

#include "catch2/generators/catch_generators.hpp"
#include "shardwright/models/llama/llama.h"
#include "shardwright/tests/cuda/gpus.h"
#include "shardwright/tests/cuda/warnings.h"
#include "shardwright/tests/engine/models.h"

namespace shardwright::cuda {
namespace {

constexpr int64_t kRowLength = 4096;

// Samples that are long enough for cuDNN among short ones, and then padding.
Batch PackedRow(int vocabulary) {
  std::mt19937 random(1);
  testing::Integers tokens(kRowLength);
  testing::Integers targets(kRowLength, -1);
  testing::Integers positions(kRowLength);
  int place = 0;
  for (const int length : {37, 515, 70, 2}) {
    for (int i = 0; i < length; ++i, ++place) {
      tokens[place] = static_cast<int32_t>(random() % vocabulary);
      positions[place] = i;
      if (i > length / 3) targets[place] = tokens[place - 1];
    }
  }
  return {{"tokens", tokens}, {"targets", targets}, {"positions", positions}};
}

TEST_CASE("a model with SmolLM2's heads trains on packed samples as on the CPU",
          "[cudnn]") {
  RequireGpus();
  const nn::Llama model({.vocab_size = 64,
                         .hidden_size = 24,
                         .intermediate_size = 32,
                         .num_hidden_layers = 1,
                         .num_attention_heads = 3,
                         .num_key_value_heads = 1,
                         .head_dim = 64,
                         .initializer_range = 0.2,
                         .tie_word_embeddings = true},
                        kRowLength, nn::Row::kPacked);
  // The second step replays a graph.
  const std::vector<Batch> batches(2, PackedRow(64));
  EngineOptions options = testing::Sgd(0.1, 1);
  const testing::Outcome cpu = testing::Train(model, options, batches);

  options.device = DeviceKind::kCuda;
  options.threads.reset();
  options.precision.compute = DType::kBF16;
  const bool with_cudnn = GENERATE(false, true);
  if (!with_cudnn) options.compile.disable = {"cudnn_attention"};
  const int generation = Must(Describe()).target.architecture / 10;
  const bool is_ragged = with_cudnn && (generation == 9 || generation == 10);
  int kinds = 0;
  const PlanSummary plan = Must(Engine::Plan(model, options));
  for (const PlanSummary::KernelTime& time : plan.kernels) {
    CHECK(time.tensor_cores);
    if (!time.op.starts_with("attention")) continue;
    CHECK(time.kernel == (is_ragged ? "cudnn" : "flash"));
    ++kinds;
  }
  CHECK(kinds == 2);

  const Warnings warnings;
  const testing::Outcome gpu = testing::Train(model, options, batches);
  CHECK(warnings.text().empty());
  // An update sums values that bf16 has rounded.
  testing::CheckClose(gpu, cpu, 0x1p-5);
  if (!is_ragged)
    testing::CheckSameBits(testing::Train(model, options, batches), gpu);
}

}  // namespace
}  // namespace shardwright::cuda

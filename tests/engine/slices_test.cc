// Steps in slices of the sequence against whole ones, and when the planner
// slices.

#include <algorithm>
#include <deque>
#include <functional>
#include <random>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "shardwright/ir/functions.h"
#include "shardwright/nn/layers.h"
#include "shardwright/nn/lora.h"
#include "shardwright/planner/gpu_profiles.h"
#include "shardwright/tests/engine/models.h"
#include "shardwright/tests/engine/slicing.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::testing {
namespace {

Batch RandomTokens(int64_t count) {
  std::mt19937 random(count);
  Integers tokens;
  Integers targets;
  for (int64_t i = 0; i < count; ++i) {
    tokens.push_back(static_cast<int32_t>(random() % TinyLlama().vocab_size));
    targets.push_back(i % 5 == 2 ? -100 : tokens.back() / 2);
  }
  return {{"tokens", tokens}, {"targets", targets}};
}

nn::Llama WideLlama(int64_t length) {
  nn::LlamaConfig config = TinyLlama();
  config.intermediate_size = 96;
  config.mlp_bias = true;
  return {config, length};
}

// With 19 tokens a sample, the slices are uneven and straddle samples.
constexpr int64_t kSlicedLength = 19;

// With B at zero, an adapter's A would move by little more than its rounding.
Outcome TrainWithLiveAdapters(const nn::Model& model,
                              const EngineOptions& options,
                              const Batch& batch) {
  Engine engine = Must(Engine::Compile(model, options));
  for (const nn::Parameter* parameter : model.parameters()) {
    if (!parameter->name().ends_with("lora_B.weight")) continue;
    Floats values = RandomFloats(Elements(parameter->shape()));
    for (float& value : values) value /= 10;
    Must(engine.WriteParameter(parameter->name(), values));
  }
  Outcome outcome{.updates = ReadWeights(engine, model)};
  for (int step = 0; step < 3; ++step)
    outcome.steps.push_back(Must(engine.Step(batch)));
  for (const auto& [name, last] : ReadWeights(engine, model)) {
    Floats& update = outcome.updates.at(name);
    std::ranges::transform(last, update, update.begin(), std::minus());
  }
  return outcome;
}

void CheckAgainstWhole(const nn::Model& model, const Batch& batch) {
  const Outcome expected = TrainWithLiveAdapters(model, Sgd(0.1, 6), batch);
  for (const Layout layout :
       {Layout{1, 0, 1}, Layout{1, 0, 6}, Layout{2, 3, 2}, Layout{3, 1, 1}}) {
    CAPTURE(layout.ranks, layout.stage, layout.micro);
    EngineOptions options = Sliced(Sgd(0.1, 6, layout));
    options.compile.poison = true;
    if (layout.stage == 3)
      options.offload = {Tier::kHost, Tier::kHost, Tier::kHost};
    if (layout.stage == 1) options.compile.disable = FusionPasses();
    CheckClose(TrainWithLiveAdapters(model, options, batch), expected);
  }
}

TEST_CASE("a Llama in slices has the gradients of a whole one") {
  nn::Llama model = WideLlama(kSlicedLength);
  if (GENERATE(false, true)) Must(nn::AddLora(model, {.rank = 3, .alpha = 6}));
  CheckAgainstWhole(model, RandomTokens(6 * kSlicedLength));
}

// A user's model of three blocks, each of which widens its rows, applies
// `inner` to them and narrows them again.
class Widening : public nn::Model {
 public:
  using Inner = std::function<Tensor(Tensor)>;
  static constexpr int64_t kWidth = 4;

  explicit Widening(const Inner& inner) {
    for (int i = 0; i < 3; ++i)
      blocks_.emplace_back(this, absl::StrCat("block", i), inner);
  }

  Tensor Loss(nn::Inputs& inputs) const override {
    Tensor x = inputs.Floats("x", {kSlicedLength, kWidth});
    for (const Block& block : blocks_) x = block(x);
    return Mean(Mean(Square(x), -1), -1);
  }

 private:
  class Block : public nn::Module {
   public:
    Block(Module* parent, std::string_view name, Inner inner)
        : Module(parent, name), inner_(std::move(inner)) {
      MarkAsBlock();
    }
    Tensor operator()(Tensor x) const {
      return x + down_(inner_(Tanh(up_(x))));
    }

   private:
    Inner inner_;
    // As wide as a sample is long, so that sizes do not tell the axes apart.
    nn::Linear up_{this, "up", kWidth, kSlicedLength};
    nn::Linear down_{this, "down", kSlicedLength, kWidth};
  };

  std::deque<Block> blocks_;
};

Batch RandomRows() {
  return {{"x", RandomFloats(6 * kSlicedLength * Widening::kWidth)}};
}

TEST_CASE("dropout in slices keeps its masks") {
  nn::Llama model = WideLlama(kSlicedLength);
  Must(nn::AddLora(model, {.rank = 3, .dropout = 0.3}));
  CheckAgainstWhole(model, RandomTokens(6 * kSlicedLength));
}

TEST_CASE("a user's token-wise ops are sliced by their axis rules") {
  CheckAgainstWhole(Widening([](Tensor x) {
                      const Tensor turned =
                          Concat({Slice(x, 2, 7, 12), Slice(x, 2, 0, 7)}, 2);
                      return Softmax(x) * (turned - Sum(x, -1, true));
                    }),
                    RandomRows());
}

TEST_CASE("what mixes tokens stays whole") {
  const std::vector<Widening::Inner> inners = {
      [](Tensor x) { return x - Mean(x, 1, true); },
      [](Tensor x) { return Transpose(x, {0, 2, 1}); },
      [](Tensor x) {
        const Tensor positions =
            x.builder()->AddOne("iota", {}, {{"axis", int64_t{1}}},
                                {{DType::kI32, {x.dim(0), kSlicedLength}}});
        return Apply("sequence_mean", x, {positions});
      },
      [](Tensor x) {
        const Tensor heads = Reshape(x, {x.dim(0), kSlicedLength, 1, -1});
        return Reshape(Apply("attention", heads, {heads, heads},
                             {{"scale", 1.0}, {"causal", true}}),
                       x.shape());
      }};
  for (const Widening::Inner& inner : inners) {
    CAPTURE(&inner - inners.data());
    // The wide tensors now leave each token-wise part, so slices save nothing.
    const absl::Status status =
        Engine::Plan(Widening(inner), Sliced(Sgd(0.1, 6))).status();
    CAPTURE(status.message());
    CHECK(absl::StrContains(status.message(), "forward pass was sliced"));
  }
}

TEST_CASE("the planner slices only where memory needs it") {
  constexpr int64_t kLength = 1030;
  const nn::Llama model = WideLlama(kLength);
  const std::vector<Batch> batches = {RandomTokens(kLength)};
  EngineOptions options = Sgd(0.1, 1);
  options.offload = EngineOptions::Offload::None();
  options.recompute = EngineOptions::Recompute::kFull;
  const Outcome ample = Train(model, options, batches);
  CHECK(ample.plan.slices == 1);

  options.memory.device = ample.plan.device_bytes;
  CHECK(Must(Engine::Plan(model, options)).slices == 1);

  options.memory.device = ample.plan.min_device_bytes;
  const Outcome tight = Train(model, options, batches);
  CHECK(tight.plan.slices == 4);
  CheckClose(tight, ample);

  options.compile.disable = {"slice_sequence"};
  CHECK(Engine::Plan(model, options).status().code() ==
        absl::StatusCode::kResourceExhausted);
}

// Plans QLoRA at rank 32 on the sizes of a Llama 3, with the base on the card.
PlanSummary PlanQlora(int64_t width, int64_t layers, int64_t length,
                      int64_t gib) {
  nn::Llama model({.vocab_size = 128'256,
                   .hidden_size = width,
                   .intermediate_size = width / 2 * 7,
                   .num_hidden_layers = layers,
                   .num_attention_heads = width / 128,
                   .num_key_value_heads = 8,
                   .head_dim = 128},
                  length);
  Must(nn::AddLora(model, {.rank = 32}));
  EngineOptions options = {.batch = {1, 1},
                           .quantize = EngineOptions::Quantize::kNf4,
                           .ranks = 1,
                           .machine = FindGpuProfile("l40s")};
  options.memory.device = gib << 30;
  options.memory.host = int64_t{64} << 30;
  options.offload.parameters = Tier::kDevice;
  const PlanSummary plan = Must(Engine::Plan(model, options));
  CHECK(plan.device_bytes <= options.memory.device);
  CHECK(plan.host_bytes <= options.memory.host);
  CHECK(plan.host_memory.working_copies == 0);
  return plan;
}

TEST_CASE("QLoRA fits Llama 3 on small cards") {
  CHECK(PlanQlora(4096, 32, 4096, 12).slices == 1);
  PlanQlora(4096, 32, 81'920, 24);
  CHECK(PlanQlora(8192, 80, 2048, 48).slices == 1);
}

}  // namespace
}  // namespace shardwright::testing

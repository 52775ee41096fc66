// fp16 and its loss scale, narrow reductions, and modules kept in fp32.

#include <cmath>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "shardwright/ir/functions.h"
#include "shardwright/nn/layers.h"
#include "shardwright/tests/engine/models.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::testing {
namespace {

using enum DType;
using enum Tier;

EngineOptions Half(EngineOptions options, const nn::LossScale& scale) {
  options.precision = {.compute = kF16, .loss_scale = scale};
  return options;
}

std::vector<Batch> Batches(int steps, int64_t samples, int period = 1000) {
  std::vector<Batch> batches;
  batches.reserve(steps);
  for (int i = 0; i < steps; ++i)
    batches.push_back(TinyBatch(samples, i % period));
  return batches;
}

void CheckSays(const absl::Status& status,
               const std::vector<std::string>& parts) {
  INFO(status);
  CHECK(absl::IsAborted(status));
  for (const std::string& part : parts)
    CHECK(absl::StrContains(status.message(), part));
}

TEST_CASE("fp16 follows the fp32 loss within 1% over 100 steps") {
  const nn::Llama model(TinyLlama(), kTinyLength);
  EngineOptions options = Sgd(0.002, 12, {2, 3, 3});
  options.optimizer = {.lr = 0.002};
  // As in text, some targets follow from the tokens and the rest do not.
  std::vector<Batch> batches = Batches(100, 12);
  for (Batch& batch : batches) {
    const Integers& tokens = std::get<Integers>(batch.at("tokens"));
    auto& targets = std::get<Integers>(batch.at("targets"));
    for (size_t i = 0; i < tokens.size(); ++i) {
      if (i % 4 != 0) targets[i] = tokens[i] / 2;
    }
  }
  const Outcome exact = Train(model, options, batches);
  const Outcome half =
      Train(model, Half(options, {.initial = 1024, .window = 50}), batches);
  for (int step = 0; step < 100; ++step) {
    CAPTURE(step);
    CHECK(std::abs((half.steps[step].loss / exact.steps[step].loss) - 1) <
          0.01);
  }
  CHECK(exact.steps.back().loss < 0.7 * exact.steps[3].loss);
  CHECK(half.steps.back().loss_scale == 2048);
  CHECK(!exact.steps.back().loss_scale);
}

TEST_CASE("the scale leaves the gradient, its norm and its clipping") {
  const nn::Llama model(TinyLlama(), kTinyLength);
  const Layout layout =
      GENERATE(Layout{1, 0, 6}, Layout{2, 1}, Layout{3, 2}, Layout{2, 3, 2});
  EngineOptions options = Sgd(0.1, 6, layout);
  options.optimizer.clip_norm = GENERATE(0.0, 0.05);
  CheckClose(Train(model, Half(options, {.fixed = 300}), Batches(1, 6)),
             Train(model, options, Batches(1, 6)), 0.01);
}

TEST_CASE("in bf16, tanh and sigmoid keep their slopes where they round to 1") {
  const bool is_tanh = GENERATE(true, false);
  const Sketch model({1}, {{1, 1}}, nn::Init::Constant(is_tanh ? 4 : 8),
                     [&](Tensor x, const Sketch::Weights& w, nn::Inputs&) {
                       const Tensor y = Matmul(x, w[0]);
                       return Sum(is_tanh ? Tanh(y) : Sigmoid(y), 1);
                     });
  EngineOptions options = Sgd(1, 1);
  options.precision.compute = kBF16;
  // Both are sech(4) squared, times 1 or 1/4.
  const double slope = (is_tanh ? 1 : 0.25) / std::pow(std::cosh(4), 2);
  const Outcome outcome = Train(model, options, {{{"x", Floats{1}}}});
  CHECK(std::abs((outcome.steps[0].grad_norm / slope) - 1) < 1.0 / 256);
}

TEST_CASE("the scale saves gradients that fp16 would flush") {
  const Sketch model({4}, {{4, 4}}, nn::Init::Normal(1),
                     [](Tensor x, const Sketch::Weights& w, nn::Inputs&) {
                       return Sum(Matmul(x, w[0]), 1) * 1e-8;
                     });
  const std::vector<Batch> batches = {{{"x", RandomFloats(8)}}};
  const EngineOptions options = Sgd(1e6, 2);
  CHECK(Train(model, Half(options, {.fixed = 1}), batches).steps[0].grad_norm ==
        0);
  CheckClose(Train(model, Half(options, {}), batches),
             Train(model, options, batches), 0.01);
}

TEST_CASE("a scale of 2^32 falls until it fits, in every stage and offload") {
  const nn::Llama model(TinyLlama(), kTinyLength);
  const Scratch disk;
  const Layout layout = GENERATE(Layout{1, 0, 2}, Layout{2, 0}, Layout{2, 1},
                                 Layout{2, 2}, Layout{3, 3});
  EngineOptions options = Half(Sgd(0.01, 4, layout), {.initial = 0x1p32});
  options.optimizer = {.lr = 0.01};
  options.schedule.warmup_steps = 4;
  const Outcome recovered = Train(model, options, Batches(24, 4, 1));
  int skips = 0;
  while (recovered.steps.at(skips).skipped) ++skips;
  CHECK(skips > Engine::kMaxSkippedSteps);
  const double scale = std::ldexp(1.0, 33 - skips);
  CHECK(recovered.steps[skips].loss_scale == scale);
  CHECK(recovered.steps[skips].lr == 0.0025);
  CHECK(recovered.steps[0].loss == recovered.steps[skips].loss);

  // The skipped steps left no trace.
  EngineOptions lower = Half(options, {.initial = scale, .hysteresis = 1});
  CHECK(Train(model, lower, Batches(24 - skips, 4, 1)).weights ==
        recovered.weights);

  options.memory.disk.path = disk.path();
  options.offload =
      GENERATE(EngineOptions::Offload{kHost, kHost, kHost, kHost, kHost},
               EngineOptions::Offload{kDisk, kDisk, kHost, kDevice, kDisk});
  CHECK(Train(model, options, Batches(24, 4, 1)).weights == recovered.weights);
}

// Its middle layer's results are 300^2 times its inputs.
class Steep : public nn::Model {
 public:
  Tensor Loss(nn::Inputs& inputs) const override {
    const Tensor x = first_(inputs.Floats("x", {1}));
    // A mask's infinities are no overflow.
    const Tensor masked = Maximum(
        x + Full(x, x.type(), -std::numeric_limits<double>::infinity()), x);
    return last_(middle_(masked) * 1e-5);
  }

  void KeepMiddle() { middle_.KeepInFloat32(); }

 private:
  nn::Linear first_{
      this, "first", 1, 1, {.bias = false, .init = nn::Init::Constant(300)}};
  nn::Linear middle_{
      this, "middle", 1, 1, {.bias = false, .init = nn::Init::Constant(300)}};
  nn::Linear last_{
      this, "middle2", 1, 1, {.bias = false, .init = nn::Init::Constant(1)}};
};

TEST_CASE("M6: a collapsed scale names the first tensor that overflowed") {
  // Only the last rank's last sample is large enough.
  const Batch batch = {{"x", Floats{0.1, 0.1, 0.1, 1}}};
  const Steep model;
  EngineOptions options = Half(Sgd(0.1, 4, {2, GENERATE(0, 3)}), {});
  if (GENERATE(false, true)) options.offload = {kHost, kHost, kHost};
  Engine engine = Must(Engine::Compile(model, options));
  const WeightMap before = ReadWeights(engine, model);
  for (int step = 1; step <= 18; ++step) {
    Must(engine.CheckProgress());
    CHECK(Must(engine.Step(batch)).skipped);
  }
  CHECK(ReadWeights(engine, model) == before);
  const std::vector<std::string> parts = {
      "step 18 overflowed at the least loss scale, 1",
      "f16[1,1] result of matmul in middle, in the forward pass"};
  CheckSays(engine.CheckProgress(), parts);
  CheckSays(engine.Step(batch).status(), parts);
}

TEST_CASE("ten overflows end a run with a fixed scale, naming the tensor") {
  Engine engine =
      Must(Engine::Compile(Steep(), Half(Sgd(0.1, 1), {.fixed = 1e9})));
  for (int step = 1; step <= 10; ++step)
    Must(engine.Step({{"x", Floats{0.1}}}));
  CheckSays(engine.CheckProgress(), {"steps 1 to 10", "in the backward pass"});
}

TEST_CASE(
    "a module kept in fp32 does not overflow, and the rest stays narrow") {
  const std::vector<Batch> batches = {{{"x", Floats{0.1, 1}}}};
  Steep model;
  model.KeepMiddle();
  EngineOptions options = Sgd(1e3, 2, {2, 3});
  const Outcome exact = Train(model, options, batches);
  options = Half(options, {.fixed = 1024});
  const Outcome half = Train(model, options, batches);
  CheckClose(half, exact, 0.01);
  // Each weight is padded to two elements. "middle2" is not within "middle".
  CHECK(Must(Engine::Plan(model, options)).memory.working_copies ==
        Must(Engine::Plan(Steep(), options)).memory.working_copies / 3 * 2);
  options.offload = {kHost, kHost, kHost};
  CheckSameBits(Train(model, options, batches), half);

  model.KeepInFloat32();
  CheckSameBits(Train(model, options, batches), exact);
}

TEST_CASE("a narrow reduction halves the traffic, and rounds only on the way") {
  const nn::Llama model(TinyLlama(), kTinyLength);
  const Scratch disk;
  const auto [compute, reduce] = GENERATE(
      std::pair(kF32, kBF16), std::pair(kBF16, kBF16), std::pair(kF16, kF16));
  const Layout layout =
      GENERATE(Layout{2, 0}, Layout{2, 0, 4}, Layout{3, 1}, Layout{2, 1, 4},
               Layout{2, 2}, Layout{3, 3}, Layout{2, 3, 4});
  CAPTURE(compute, reduce, layout.ranks, layout.stage, layout.micro);
  EngineOptions options = Sgd(0.1, 8, layout);
  options.precision = {.compute = compute, .loss_scale = {.initial = 256}};
  const Outcome wide = Train(model, options, Batches(1, 8));
  options.precision.reduce = reduce;
  const Outcome narrow = Train(model, options, Batches(1, 8));
  CheckClose(narrow, wide, reduce == kBF16 ? 0x1p-7 : 0x1p-10);
  CHECK(narrow.weights != wide.weights);
  // The loss and the norm travel in fp32.
  CHECK(narrow.steps[0].reduced_bytes <= (wide.steps[0].reduced_bytes / 2) + 4);
  CHECK(narrow.steps[0].reduced_bytes ==
        Must(Engine::Plan(model, options)).reduced_bytes);

  options.memory.disk.path = disk.path();
  options.offload = {kDisk, kHost, kHost, kHost, kHost};
  options.compile.poison = true;
  for (const char* pipeline : {"default", "eager"}) {
    options.compile.pipeline = pipeline;
    CheckSameBits(Train(model, options, Batches(1, 8)), narrow);
  }
}

TEST_CASE("gradients are divided before an fp16 sum could overflow") {
  const Sketch model(
      {1}, {{1}}, nn::Init::Constant(0),
      [](Tensor x, const Sketch::Weights& w, nn::Inputs&) { return x * w[0]; });
  EngineOptions options = Sgd(1, 4, {4, GENERATE(0, 2)});
  options.precision.reduce = kF16;
  CHECK(Train(model, options, {{{"x", Floats(4, 60000)}}}).weights.at("w0") ==
        Floats{-60000});
}

}  // namespace
}  // namespace shardwright::testing

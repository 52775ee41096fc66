#include "shardwright/engine/engine.h"

#include <atomic>
#include <cmath>
#include <string>
#include <vector>

#include "catch2/catch_approx.hpp"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/ir/functions.h"
#include "shardwright/passes/pipeline.h"
#include "shardwright/tests/engine/models.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::testing {
namespace {

using Catch::Approx;
using nn::Init;
using Weights = Sketch::Weights;

// Nothing like a Llama: it uses weights through views, slices and fp32 ops, and
// two of them get the very same gradient.
Sketch Motley(double dropout) {
  return {{3, 5},
          {{5, 6}, {6}, {6}, {2, 9}, {3, 6}, {3, 6}},
          Init::Normal(0.5),
          [dropout](Tensor x, const Weights& w, nn::Inputs&) {
            Tensor h = LayerNorm(Matmul(x, w[0]), Exp(w[1]), w[2], 1e-5);
            h = Dropout(Gelu(h + (w[4] + w[5])), dropout);
            const Tensor scores = Softmax(Matmul(h, h, {.transpose_b = true}));
            const Tensor mixed = Transpose(Matmul(scores, h), {0, 2, 1});
            const Tensor y = Matmul(Mean(mixed, 2), Reshape(w[3], {6, 3}));
            return SquaredError(Dropout(y, dropout) * Slice(w[2], 0, 1, 3),
                                Mean(x, 2));
          }};
}

std::vector<Batch> MotleyBatches() {
  return {{{"x", RandomFloats(15 * 11, 1)}}, {{"x", RandomFloats(15 * 7, 2)}}};
}

TEST_CASE("a model of any ops, dropout too, trains alike in every layout") {
  const Sketch model = Motley(0.3);
  const Outcome expected =
      Train(model, Sgd(1, 11, {1, 0, 11}), MotleyBatches());
  const std::vector first = {MotleyBatches()[0]};
  const Outcome one_step = Train(model, Sgd(1, 11, {1, 0, 11}), first);
  for (const Layout layout : {Layout{1, 0, 2},
                              {2, 0, 1},
                              {3, 1, 1},
                              {4, 2, 1},
                              {2, 3, 2},
                              {3, 3, 5}}) {
    CAPTURE(layout.ranks, layout.stage, layout.micro);
    EngineOptions options = Sgd(1, 11, layout);
    CheckClose(Train(model, options, MotleyBatches()), expected);
    // One gradient, at the same weights: some dozens of roundings of 2^-9.
    options.precision.compute = DType::kBF16;
    CheckClose(Train(model, options, first), one_step, 0.03);
  }
}

TEST_CASE("dropout draws anew each step, and is off in evaluation") {
  const Batch batch = MotleyBatches()[0];
  Engine dropping = Must(Engine::Compile(Motley(0.3), Sgd(0, 11)));
  const float first = Must(dropping.Step(batch)).loss;
  CHECK(Must(dropping.Step(batch)).loss != first);
  CHECK(Must(dropping.Evaluate(batch)).loss ==
        Approx(Train(Motley(0), Sgd(0, 11), {batch}).steps[0].loss)
            .epsilon(1e-6));
}

TEST_CASE(
    "evaluation takes any number of samples, and leaves every bit alone") {
  const nn::Llama model(TinyLlama(), kTinyLength);
  const Batch held_out = TinyBatch(19, 9);
  const StepResult whole =
      Train(model, Sgd(0, 19, {1, 0, 19}), {held_out}).steps[0];
  const std::vector batches = {TinyBatch(6, 1), TinyBatch(6, 2)};
  for (int stage = 0; stage <= 3; ++stage) {
    const EngineOptions options = Sgd(0.1, 6, {2, stage});
    Engine engine = Must(Engine::Compile(model, options));
    const Evaluation evaluation = Must(engine.Evaluate(held_out));
    CHECK(evaluation.targets == whole.targets);
    CHECK(evaluation.loss == Approx(whole.loss).epsilon(1e-5));
    for (const Batch& batch : batches) {
      Must(engine.Step(batch));
      Must(engine.Evaluate(held_out));
    }
    CHECK(ReadWeights(engine, model) == Train(model, options, batches).weights);
  }
}

TEST_CASE("disabling an optional pass leaves the result") {
  const nn::Llama model(TinyLlama(), kTinyLength);
  const std::vector batches = {TinyBatch(6, 1), TinyBatch(6, 2)};
  const std::vector first = {batches[0]};
  const Pipeline pipeline = Pipeline::Default();
  for (const int stage : {1, 3}) {
    EngineOptions options = Sgd(0.1, 6, {2, stage});
    options.precision.compute = DType::kBF16;
    const Outcome expected = Train(model, options, batches);
    const Outcome one_step = Train(model, options, first);
    for (const Pass& pass : pipeline.passes()) {
      if (!pass.optional) continue;
      CAPTURE(stage, pass.name);
      options.compile.disable = {pass.name};
      if (pass.name == "fold_casts") {  // Gradients are rounded to bf16.
        CheckClose(Train(model, options, first), one_step, 1.0 / 256);
      } else if (pass.name == "fuse_additions" ||
                 pass.name == "flash_attention") {
        // Each product, or each of attention's probabilities, is rounded.
        CheckClose(Train(model, options, first), one_step, 0.03);
      } else if (pass.name == "fuse_accumulation") {  // Sums change order.
        CheckClose(Train(model, options, first), one_step);
      } else {
        CheckSameBits(Train(model, options, batches), expected);
      }
    }
  }
}

TEST_CASE("the communicator moves what the plan says") {
  const nn::Llama model(TinyLlama(), kTinyLength);
  for (int stage = 0; stage <= 3; ++stage) {
    for (const int64_t micro : {1, 3, 5}) {
      Engine engine =
          Must(Engine::Compile(model, Sgd(1, 10, {2, stage, micro})));
      const StepResult step = Must(engine.Step(TinyBatch(10)));
      CHECK(step.gathered_bytes == engine.plan().gathered_bytes);
      CHECK(step.reduced_bytes == engine.plan().reduced_bytes);
      CHECK(step.reduced_bytes > 4 * engine.plan().parameters);
    }
  }
}

TEST_CASE("each rank asks only for its part of the weights") {
  const nn::Llama model(TinyLlama(), kTinyLength);
  std::atomic<int64_t> asked = 0;
  Engine engine = Must(Engine::Compile(
      model, Sgd(1, 4, {3, 3}),
      [&](std::string_view, int64_t offset, std::span<float> values) {
        asked += std::ssize(values);
        for (float& value : values) value = static_cast<float>(offset++);
        return absl::OkStatus();
      }));
  CHECK(asked == engine.plan().parameters);
  Floats across_ranks(7);
  Must(engine.ReadParameter("model.norm.weight", 4, across_ranks));
  CHECK(across_ranks == Floats{4, 5, 6, 7, 8, 9, 10});
  CheckRefused(engine.ReadParameter("model.norm.weight", 7, across_ranks),
               {"which has 13"});
  CheckRefused(engine.ReadParameter("model.norm.weights").status(),
               {"did you mean 'model.norm.weight'?"});
}

TEST_CASE("a bad batch is refused, and changes nothing") {
  const nn::Llama model(TinyLlama(), kTinyLength);
  Engine engine = Must(Engine::Compile(model, Sgd(1, 2, {2, 3})));
  const auto step = [&](const std::string& name, const Column& column) {
    Batch batch = TinyBatch(1);
    batch[name] = column;
    return engine.Step(batch).status();
  };
  CheckRefused(step("tokens", Integers{0, 1, 23, 3, 4}),
               {"'tokens' has 23 at position 2 of sample 0", "0 to 22"});
  CheckRefused(step("tokens", Integers{0, 1, -1, 3, 4}), {"has -1"});
  CheckRefused(step("targets", Integers{0, 1, 2, 3, 99}), {"'targets' has 99"});
  CheckRefused(step("tokens", Floats(5)), {"must hold integers"});
  CheckRefused(step("tokens", Integers(7)), {"7 values", "i32[5]"});
  CheckRefused(step("tokens", Integers()), {"is empty"});
  CheckRefused(step("tokens", Integers(10)), {"2 samples", "1 in 'targets'"});
  CheckRefused(step("token", Integers(5)), {"did you mean 'tokens'?"});
  CheckRefused(engine.Step({}).status(), {"no column 'tokens'"});
  CheckRefused(engine.Step(TinyBatch(3)).status(), {"batch.global is 2"});
  CHECK(Must(engine.Step(TinyBatch(2))).step == 1);
}

TEST_CASE(
    "indices are checked, and labels counted, through any rearrangement") {
  // Of each sample's four integers, the first looks up one of 9 rows, and the
  // others are targets among 5 classes, the last of them twice.
  const Sketch model(
      {1}, {{9, 5}}, Init::Constant(0),
      [](Tensor x, const Weights& w, nn::Inputs& inputs) {
        const int64_t n = x.dim(0);
        const Tensor all = Transpose(inputs.Labels("t", {4}), {1, 0});
        const Tensor rows = Broadcast(Slice(all, 0, 0, 1), {4, n});
        const Tensor targets =
            Concat({Slice(all, 0, 1, 3), Slice(all, 0, 3, 1)}, 0);
        return Transpose(CrossEntropy(Embedding(w[0], rows), targets), {1, 0});
      });
  Engine engine = Must(Engine::Compile(model, Sgd(0, 2, {1, 0, 2})));
  const auto step = [&](const Integers& t) {
    return engine.Step({{"x", Floats(2)}, {"t", t}});
  };
  const StepResult result = Must(step({8, 0, 1, 2, 7, 4, -100, -100}));
  CHECK(result.targets == 5);
  CHECK(result.loss == Approx(std::log(5)));
  CheckRefused(step({0, 0, 0, 0, 0, 0, 5, 0}).status(),
               {"5 at position 2 of sample 1", "0 to 4"});
  CheckRefused(step({-100, 0, 0, 0, 0, 0, 0, 0}).status(),
               {"position 0", "0 to 8"});
}

TEST_CASE("a bad model or option is refused") {
  const auto compile = [](const Sketch::Function& loss) {
    return Engine::Compile(Sketch({3}, {{3}}, Init::Constant(1), loss),
                           Sgd(1, 2, {1, 0, 2}))
        .status();
  };
  CheckRefused(
      compile([](Tensor x, const Weights& w, nn::Inputs&) {
        return Mean(x * w[0]);
      }),
      {"engine_test.cc:", "returned f32[]", "a float for each target"});
  CheckRefused(compile([](Tensor x, const Weights&, nn::Inputs&) { return x; }),
               {"depends on no parameter"});
  CheckRefused(
      compile([](Tensor, const Weights&, nn::Inputs&) { return Tensor(); }),
      {"empty Tensor"});
  CheckRefused(
      compile([](Tensor x, const Weights&, nn::Inputs&) {
        nn::Module stray(nullptr, "stray");
        return x * nn::Parameter(&stray, "w", {3}, Init::Constant(1)).In(x);
      }),
      {"'stray.w'", "is no part of the model"});

  const nn::Llama model(TinyLlama(), kTinyLength);
  CheckRefused(Engine::Plan(model, Sgd(-1, 1)).status(),
               {"optimizer.lr is -1"});
  CheckRefused(Engine::Plan(model, Sgd(1, 1, {1, 4})).status(),
               {"sharding.stage is 4", "at most 3"});
  EngineOptions options = Sgd(1, 1);
  options.device = DeviceKind::kCuda;
  CheckRefused(Engine::Compile(model, options).status(),
               {"built without CUDA"});
}

}  // namespace
}  // namespace shardwright::testing

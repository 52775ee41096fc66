// Ways in which trainers have got gradients wrong, each with its right value.
// They train with SGD where they can, since Adam hides a wrong scale.

#include <cmath>
#include <limits>
#include <vector>

#include "catch2/catch_approx.hpp"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/ir/functions.h"
#include "shardwright/tests/engine/models.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::testing {
namespace {

using Catch::Approx;
using nn::Init;
using Weights = Sketch::Weights;

// Large enough that rounding the new weight loses nothing of the gradient.
constexpr double kMagnify = 1024;

// The loss of a sample is w . x, so its gradient is x.
Sketch Dot(int64_t size, float start = 1) {
  return {
      {size},
      {{size, 1}},
      Init::Constant(start),
      [](Tensor x, const Weights& w, nn::Inputs&) { return Matmul(x, w[0]); }};
}

TEST_CASE("G1: the loss is averaged over targets, not over micro-batches") {
  // With logits [x, 0] and class 1, the loss is log(1 + e^x).
  const Sketch model({1, 1}, {{1}}, Init::Constant(1),
                     [](Tensor x, const Weights& w, nn::Inputs& inputs) {
                       const Tensor logit =
                           Broadcast(x * w[0], {x.dim(0), 100, 1});
                       return CrossEntropy(Concat({logit, logit * 0.0}, 2),
                                           inputs.Labels("labels", {100}));
                     });
  const double low = std::log(std::exp(1) - 1);
  const double high = std::log(std::exp(3) - 1);
  Integers labels(300, -100);  // The third sample is wholly masked.
  std::fill_n(labels.begin(), 10, 1);
  std::fill_n(labels.begin() + 100, 100, 1);
  const Batch batch = {
      {"x", Floats{static_cast<float>(low), static_cast<float>(high), 5}},
      {"labels", labels}};
  const double gradient =
      ((10 * low * (1 - std::exp(-1))) + (100 * high * (1 - std::exp(-3)))) /
      110;

  for (const Layout layout :
       {Layout{1, 0, 3}, {1, 0, 1}, {2, 3, 1}, {3, 1, 1}}) {
    CAPTURE(layout.ranks, layout.micro);
    const Outcome outcome = Train(model, Sgd(1, 3, layout), {batch});
    CHECK(outcome.steps[0].targets == 110);
    CHECK(outcome.steps[0].loss == Approx(310.0 / 110).epsilon(1e-5));
    CHECK(outcome.updates.at("w0")[0] == Approx(-gradient).epsilon(1e-5));
  }

  const Outcome masked = Train(
      model, Sgd(1, 1), {{{"x", Floats{1}}, {"labels", Integers(100, -1)}}});
  CHECK(masked.steps[0].loss == 0);
  CHECK(masked.steps[0].grad_norm == 0);
}

TEST_CASE("G2: a short step is divided by its own size") {
  const auto same = [](int samples) {
    return Batch{{"x", Floats(samples, 3)}};
  };
  for (const Layout layout :
       {Layout{1, 0, 4}, {1, 0, 1}, {2, 3, 1}, {3, 2, 1}}) {
    for (const StepResult& step : Train(Dot(1, 2), Sgd(0, 4, layout),
                                        {same(4), same(4), same(2), same(1)})
                                      .steps) {
      CAPTURE(layout.ranks, layout.micro, step.step);
      CHECK(step.loss == 6);
      CHECK(step.grad_norm == 3);
    }
  }
}

TEST_CASE("G3: the norm is global, and counts a replica once") {
  for (int stage = 0; stage <= 3; ++stage) {
    CAPTURE(stage);
    EngineOptions options = Sgd(1, 2, {2, stage});
    options.optimizer.clip_norm = 1;
    const Outcome outcome =
        Train(Dot(2), options, {{{"x", Floats{6, 0, 0, 8}}}});
    CHECK(outcome.steps[0].grad_norm == 5);
    CHECK(outcome.updates.at("w0")[0] == Approx(-0.6).epsilon(1e-5));
    CHECK(outcome.updates.at("w0")[1] == Approx(-0.8).epsilon(1e-5));

    options.optimizer.clip_norm = 6;  // A small gradient is not scaled up.
    CHECK(Train(Dot(2), options, {{{"x", Floats{6, 0, 0, 8}}}})
              .updates.at("w0") == Floats{-3, -4});
  }
}

TEST_CASE("G4: no stage, rank count or accumulation changes the gradients") {
  constexpr int kSamples = 120;
  const nn::Llama model(TinyLlama(), kTinyLength);
  const std::vector batches = {TinyBatch(kSamples)};
  const Outcome expected =
      Train(model, Sgd(kMagnify, kSamples, {1, 0, kSamples}), batches);
  REQUIRE(expected.steps[0].grad_norm > 0.1);
  for (int stage = 0; stage <= 3; ++stage) {
    for (int ranks = 1; ranks <= 4; ++ranks) {
      for (const int micro_steps : {1, 2, 3, 5}) {
        CAPTURE(stage, ranks, micro_steps);
        const Layout layout{ranks, stage, kSamples / ranks / micro_steps};
        CheckClose(Train(model, Sgd(kMagnify, kSamples, layout), batches),
                   expected);
      }
    }
  }
}

TEST_CASE("G5: a tied weight has one gradient, the sum over its uses") {
  const Sketch model({1}, {{1}}, Init::Constant(3),
                     [](Tensor x, const Weights& w, nn::Inputs&) {
                       return w[0] * (w[0] * x);
                     });
  for (const Layout layout : {Layout{1, 0}, {2, 1}, {2, 3}}) {
    const Outcome outcome =
        Train(model, Sgd(1, 1, layout), {{{"x", Floats{2}}}});
    CHECK(outcome.steps[0].grad_norm == 12);
    CHECK(outcome.weights.at("w0") == Floats{3 - 12});
  }
}

TEST_CASE("G5: a tied table has one state, and counts once in the norm") {
  const nn::Llama model(TinyLlama(), kTinyLength);
  const Outcome outcome =
      Train(model, Sgd(kMagnify, 4, {2, 3}), {TinyBatch(4)});
  CHECK_FALSE(outcome.weights.contains("lm_head.weight"));
  double squares = 0;
  for (const auto& [name, update] : outcome.updates) {
    for (const float value : update) squares += std::pow(value / kMagnify, 2);
  }
  CHECK(outcome.steps[0].grad_norm == Approx(std::sqrt(squares)).epsilon(1e-5));
}

TEST_CASE("G6: a parameter may have fewer elements than there are ranks") {
  const Sketch model({24}, {{1}, {3}, {7}, {13}}, Init::Normal(1),
                     [](Tensor x, const Weights& w, nn::Inputs&) {
                       return SquaredError(
                           x * Concat({w[0], w[1], w[2], w[3]}, 0), x);
                     });
  const std::vector<Batch> batches = {{{"x", RandomFloats(24 * 16, 1)}},
                                      {{"x", RandomFloats(24 * 16, 2)}}};
  const Outcome expected = Train(model, Sgd(4, 16, {1, 0, 16}), batches);
  for (const int ranks : {2, 3, 4, 8}) {
    for (int stage = 0; stage <= 3; ++stage) {
      CAPTURE(ranks, stage);
      EngineOptions options = Sgd(4, 16, {ranks, stage});
      options.compile.poison = true;  // Padding that was not cleared is NaN.
      CheckClose(Train(model, options, batches), expected);
    }
  }
}

TEST_CASE("G7: one seed gives the same weights in every layout") {
  const nn::Llama model(TinyLlama(false), kTinyLength);
  const WeightMap expected = Train(model, Sgd(1, 4), {}).weights;
  for (int ranks = 2; ranks <= 4; ++ranks) {
    for (int stage = 0; stage <= 3; ++stage) {
      CHECK(Train(model, Sgd(1, 4, {ranks, stage}), {}).weights == expected);
    }
  }
  EngineOptions reseeded = Sgd(1, 4);
  reseeded.seed = 1;
  CHECK(Train(model, reseeded, {}).weights != expected);
}

EngineOptions Decaying(nn::OptimizerType type, Layout layout) {
  EngineOptions options = Sgd(0.1, 2, layout);
  options.optimizer.type = type;
  options.optimizer.weight_decay = 0.1;
  return options;
}

TEST_CASE("G8: an unused parameter stays as it was, and has no state") {
  const auto first_only = [](Tensor x, const Weights& w, nn::Inputs&) {
    return Matmul(x, w[0]) + Sum(StopGradient(w[2]));
  };
  const Sketch model({2}, {{2, 2}, {1024, 1024}, {2, 2}}, Init::Normal(1),
                     first_only);
  for (const Layout layout : {Layout{1, 0}, {2, 3}}) {
    const EngineOptions options = Decaying(nn::OptimizerType::kAdamW, layout);
    const Outcome outcome =
        Train(model, options, {{{"x", Floats{1, 2, 3, 4}}}});
    CHECK(outcome.updates.at("w0") != Floats(4));
    CHECK((outcome.updates.at("w1") == Floats(1 << 20)));
    CHECK(outcome.updates.at("w2") == Floats(4));
    const PlanSummary::Memory memory =
        Must(Engine::Plan(model, options)).memory;
    CHECK(memory.masters == 4 * ((1 << 20) + 8) / layout.ranks);
    CHECK(memory.optimizer == 2 * 4 * 4 / layout.ranks);
  }
}

TEST_CASE("G9: a matrix decays, and a norm weight does not") {
  const Sketch model({3}, {{3, 3}, {3}}, Init::Constant(1),
                     [](Tensor x, const Weights& w, nn::Inputs&) {
                       return RmsNorm(Matmul(x, w[0]), w[1], 1e-6) * 0.0;
                     });
  const std::vector<Batch> batches = {{{"x", Floats(6, 1)}}};
  for (const auto type : {nn::OptimizerType::kAdamW, nn::OptimizerType::kSgd}) {
    EngineOptions options = Decaying(type, {2, 3});
    const WeightMap weights = Train(model, options, batches).weights;
    for (const float w : weights.at("w0"))
      CHECK(w == Approx(0.99).epsilon(1e-6));
    CHECK(weights.at("w1") == Floats(3, 1));

    options.optimizer.decay_vectors = true;
    CHECK(Train(model, options, batches).weights.at("w1")[2] ==
          Approx(0.99).epsilon(1e-6));
  }
}

EngineOptions InBf16(EngineOptions options) {
  options.precision.compute = DType::kBF16;
  return options;
}

TEST_CASE("G10: in bf16 small updates and long sums do not round away") {
  const Outcome outcome = Train(Dot(1), InBf16(Sgd(1e-4, 1)),
                                std::vector(1000, Batch{{"x", Floats{1}}}));
  CHECK(outcome.weights.at("w0")[0] == Approx(0.9).margin(1e-4).epsilon(0));
  // The loss is the weight as the matmul saw it: fresh, and rounded to 8 bits.
  CHECK(outcome.steps.back().loss == 230.0F / 256);

  for (const Layout layout : {Layout{1, 0}, {2, 1}, {2, 3}}) {
    CHECK(
        Train(Dot(1), InBf16(Sgd(1, 512, layout)), {{{"x", Floats(512, 512)}}})
            .steps[0]
            .grad_norm == 512);
  }
}

TEST_CASE("G11: in bf16 positions 256 and 257 rotate differently") {
  // Rotates (1, 0), so the sum is cos + sin.
  const Sketch model(
      {1, 2}, {{1}}, Init::Constant(1),
      [](Tensor x, const Weights& w, nn::Inputs& inputs) {
        const Tensor head =
            Matmul(Reshape(x, {-1, 2, 1}), Reshape(w[0], {1, 1}));
        return Sum(Rope(Reshape(head, x.shape()),
                        RotaryTable(inputs.Integers("at", {}), {1})),
                   2);
      });
  for (const int at : {256, 257}) {
    const Outcome outcome =
        Train(model, InBf16(Sgd(0, 1)),
              {{{"x", Floats{1, 0}}, {"at", Integers{at}}}});
    CHECK(outcome.steps[0].loss ==
          Approx(std::cos(at) + std::sin(at)).margin(1.0 / 256));
  }
}

TEST_CASE("G14: a step with a NaN on one rank changes nothing") {
  const auto batch = [](uint32_t seed) {
    return Batch{{"x", RandomFloats(6, seed)}};
  };
  for (const DType compute : {DType::kF32, DType::kBF16}) {
    for (const float poison : {std::numeric_limits<float>::quiet_NaN(),
                               std::numeric_limits<float>::infinity()}) {
      for (int stage = 0; stage <= 3; ++stage) {
        CAPTURE(compute, poison, stage);
        EngineOptions options = Decaying(nn::OptimizerType::kAdamW, {2, stage});
        options.precision.compute = compute;
        options.schedule.warmup_steps = 10;
        const Batch bad = {{"x", Floats{1, 1, 1, 1, 1, poison}}};
        Outcome outcome =
            Train(Dot(3), options, {batch(1), batch(2), bad, batch(3)});
        CHECK(outcome.steps[2].skipped);
        CHECK(outcome.steps[3].step == 4);
        // Weights, moments and the schedule all shape the step after it.
        outcome.steps.erase(outcome.steps.begin() + 2);
        CheckSameBits(outcome,
                      Train(Dot(3), options, {batch(1), batch(2), batch(3)}));
      }
    }
  }
}

TEST_CASE("G14: ten skipped steps in a row end the run") {
  Engine engine = Must(Engine::Compile(Dot(1), Sgd(1, 1)));
  const Batch bad = {{"x", Floats{std::numeric_limits<float>::quiet_NaN()}}};
  for (int i = 0; i < 9; ++i) CHECK(Must(engine.Step(bad)).skipped);
  CHECK_FALSE(Must(engine.Step({{"x", Floats{1}}})).skipped);
  for (int i = 0; i < 10; ++i) {
    Must(engine.CheckProgress());
    Must(engine.Step(bad));
  }
  CHECK(absl::IsAborted(engine.CheckProgress()));
  CHECK(engine.Step(bad).status().message().starts_with(
      "the gradient was not finite in steps 11 to 20"));
}

}  // namespace
}  // namespace shardwright::testing

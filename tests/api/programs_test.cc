// Prediction, and the storage of frozen weights.

#include <cmath>
#include <string>
#include <vector>

#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "shardwright/tests/io/testing.h"
#include "tests/api/layouts.h"

namespace shardwright::testing {
namespace {

// y = 3 x, in a model with labels or in one with no loss.
template <typename Base>
class Tripler : public Base {
 protected:
  Tensor Scores(nn::Inputs& inputs) const {
    const Tensor x = inputs.Floats("x", {2});
    const Tensor scores = x * gain_.In(x);
    inputs.Output("y", scores);
    return scores;
  }

 private:
  nn::Parameter gain_{this, "gain", {2}, nn::Init::Constant(3)};
};

class Labelled : public Tripler<nn::Model> {
 public:
  Tensor Loss(nn::Inputs& inputs) const override {
    return CrossEntropy(Scores(inputs), inputs.Labels("label", {}));
  }
};

class Unlabelled : public Tripler<nn::InferenceModel> {
 public:
  void Predict(nn::Inputs& inputs) const override { Scores(inputs); }
};

TEST_CASE(
    "an engine predicts without labels, from the weights that it trains") {
  const Floats x = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10};
  const Floats tripled = {3, 6, 9, 12, 15, 18, 21, 24, 27, 30};
  const Scratch disk;
  for (const EngineOptions& options : EveryLayout(Sgd(0.1, 2), disk.path())) {
    Engine engine = Must(Engine::Compile(Labelled(), options));
    CHECK(Must(engine.Predict({{"x", x}})).at("y") == tripled);
    Must(engine.Step({{"x", Floats{1, 1}}, {"label", Integers{0}}}));
    // The gradient of the scores is softmax(3, 3) - (1, 0).
    const Floats y =
        Must(engine.Predict({{"x", Floats{1, 1}}, {"label", Integers{0}}}))
            .at("y");
    CHECK(std::abs(y[0] - 3.05) < 1e-6);
    CHECK(std::abs(y[1] - 2.95) < 1e-6);
  }

  Engine engine = Must(Engine::Compile(Unlabelled(), {.ranks = 2}));
  CHECK(Must(engine.Predict({{"x", x}})).at("y") == tripled);
  CHECK(engine.plan().memory.optimizer == 0);
  CheckRefused(engine.Step({{"x", x}}).status(), {"only predicts"});
  CheckRefused(engine.Evaluate({{"x", x}}).status(), {"only predicts"});
  CheckRefused(Must(Engine::Compile(nn::Llama(TinyLlama(), kTinyLength), {}))
                   .Predict(TinyBatch(1))
                   .status(),
               {"Inputs::Output"});
}

TEST_CASE("an objective with labels may average over its losses") {
  // With zero weights each of three classes is as likely, so an unmasked label
  // costs ln 3. The two samples have three of those.
  const Sketch model(
      {2, 4}, {{4, 3}}, nn::Init::Constant(0),
      [](Tensor x, const Sketch::Weights& w, nn::Inputs& inputs) {
        inputs.AverageLosses();
        return Sum(CrossEntropy(Matmul(x, w[0]), inputs.Labels("y", {2})), 1);
      });
  const Outcome outcome =
      Train(model, Sgd(0.1, 2),
            {{{"x", RandomFloats(16)}, {"y", Integers{0, -1, 1, 2}}}});
  CHECK(std::abs(outcome.steps[0].loss - (3 * std::log(3.0) / 2)) < 1e-6);
}

TEST_CASE("a frozen weight takes 2 bytes under bf16") {
  nn::Llama model(TinyLlama(), kTinyLength);
  Must(model.Freeze("model.layers.*"));
  int64_t frozen = 0;
  int64_t trained = 0;
  for (const nn::Parameter* parameter : model.parameters())
    (parameter->frozen() ? frozen : trained) += Elements(parameter->shape());
  EngineOptions options = Sgd(0.1, 2);
  options.precision.compute = DType::kBF16;
  const PlanSummary::Memory memory = Must(Engine::Plan(model, options)).memory;
  CHECK(memory.masters == 4 * trained);
  CHECK(memory.working_copies == 2 * (trained + frozen));
}

TEST_CASE("a frozen weight is read and saved as it was loaded") {
  nn::Llama model(TinyLlama(), kTinyLength);
  Must(model.Freeze("model.layers.*"));
  const std::string name = "model.layers.0.mlp.up_proj.weight";
  const bool lasts = GENERATE(false, true);
  float shift = 0;
  const WeightSource source = [&](std::string_view, int64_t offset,
                                  std::span<float> values) {
    for (float& value : values)
      value = (0.1F * std::sin(static_cast<float>(offset++))) + shift;
    return absl::OkStatus();
  };
  EngineOptions base = Sgd(0.1, 2);
  base.precision.compute = DType::kBF16;
  const Scratch scratch;
  int count = 0;
  for (const EngineOptions& options : EveryLayout(base, scratch.path())) {
    shift = 0;
    Engine engine =
        Must(Engine::Compile(model, options, lasts ? Lasting(source) : source));
    Must(engine.Step(TinyBatch(2)));
    Floats expected = Must(engine.ReadParameter(name));
    const Floats read = expected;
    Must(source(name, 0, expected));
    CHECK(read == expected);

    const std::string folder = scratch / std::to_string(++count);
    Must(SaveCheckpoint(engine, folder));
    Engine resumed = Must(Engine::Compile(model, base));
    Must(LoadCheckpoint(resumed, folder));
    CHECK(Must(resumed.ReadParameter(name)) == expected);

    shift = 1;
    if (lasts) {
      // What the run computed with takes the place of what is gone.
      for (float& value : expected)
        value = Widen(DType::kBF16, Narrow(DType::kBF16, value));
    }
    CHECK(Must(engine.ReadParameter(name)) == expected);
    const Floats other = RandomFloats(std::ssize(expected));
    Must(engine.WriteParameter(name, other));
    CHECK(Must(engine.ReadParameter(name)) == other);
  }
}

}  // namespace
}  // namespace shardwright::testing

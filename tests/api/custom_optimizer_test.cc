#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "catch2/catch_test_macros.hpp"
#include "shardwright/tests/io/testing.h"
#include "tests/api/layouts.h"

namespace shardwright::testing {
namespace {

using Weights = Sketch::Weights;

using Rule =
    std::function<void(const nn::OptimizerOptions&, nn::ParameterUpdate&)>;

EngineOptions With(EngineOptions options, std::vector<std::string> slots,
                   const Rule& rule) {
  options.optimizer.type = nn::OptimizerOptions().type;
  options.optimizer.custom = std::make_shared<nn::CustomOptimizer>(
      nn::CustomOptimizer{"mine", std::move(slots), {}, rule});
  return options;
}

void AdamW(const nn::OptimizerOptions& options, nn::ParameterUpdate& p) {
  const auto [beta1, beta2] = options.betas;
  p.slots[0] = (beta1 * p.slots[0]) + ((1 - beta1) * p.gradient);
  p.slots[1] = (beta2 * p.slots[1]) + ((1 - beta2) * Square(p.gradient));
  const Tensor m = p.slots[0] / (1.0 - Exp(p.count * std::log(beta1)));
  const Tensor v = p.slots[1] / (1.0 - Exp(p.count * std::log(beta2)));
  p.weight = (p.weight * (1.0 - (p.rate * p.weight_decay))) -
             (p.rate * m / (Sqrt(v) + options.eps));
}

TEST_CASE("AdamW as a custom rule matches the built-in one, in every layout") {
  const nn::Llama model(TinyLlama(), kTinyLength);
  const std::vector batches = {TinyBatch(6, 1), TinyBatch(6, 2),
                               TinyBatch(6, 3)};
  const Scratch disk;
  EngineOptions base = Sgd(0.01, 6);
  base.optimizer = {.lr = 0.01,
                    .eps = 1e-3,
                    .weight_decay = 0.3,
                    .clip_norm = 0.5,
                    .groups = {{.parameters = {"*.mlp.*"}, .lr = 0.02}}};
  const Outcome expected = Train(model, base, batches);
  for (const EngineOptions& options : EveryLayout(base, disk.path())) {
    CheckClose(Train(model, With(options, {"m", "v"}, AdamW), batches),
               expected, 1e-4);
  }
}

// Its gradient is x.
Sketch Product() {
  return {{},
          {{1}},
          nn::Init::Constant(8),
          [](Tensor x, const Weights& w, nn::Inputs&) { return x * w[0]; }};
}

TEST_CASE(
    "a rule's tensors may change places, and a skipped step leaves them") {
  // Each weight is the one from two steps before, less the gradient.
  const Rule rotate = [](const nn::OptimizerOptions&, nn::ParameterUpdate& p) {
    const Tensor weight = p.weight;
    p.weight = p.slots[1] - p.gradient;
    p.slots = {weight, p.slots[0]};
  };
  const Scratch disk;
  for (const DType compute : {DType::kF32, DType::kBF16}) {
    EngineOptions base = With(Sgd(1, 1), {"a", "b"}, rotate);
    base.precision.compute = compute;
    for (const EngineOptions& options : EveryLayout(base, disk.path())) {
      Engine engine = Must(Engine::Compile(Product(), options));
      Floats weights;
      for (const float x : {1.0F, NAN, 2.0F, 3.0F, 4.0F}) {
        Must(engine.Step({{"x", Floats{x}}}));
        weights.push_back(Must(engine.ReadParameter("w0"))[0]);
        CHECK(Must(engine.Evaluate({{"x", Floats{1}}})).loss == weights.back());
      }
      CHECK(weights == Floats{-1, -1, -2, 5, -5});
    }
  }
}

TEST_CASE("a rule that sharding would change is refused") {
  const auto compile = [](std::vector<std::string> slots, const Rule& rule) {
    return Engine::Compile(Product(), With(Sgd(1, 1), std::move(slots), rule))
        .status();
  };
  CheckRefused(compile({},
                       [](const auto&, nn::ParameterUpdate& p) {
                         p.weight = p.weight - Sum(p.gradient, 0, true);
                       }),
               {"mine", "element by element"});
  CheckRefused(
      compile({"m"},
              [](const auto&, nn::ParameterUpdate& p) { p.slots[0] = p.rate; }),
      {"type and size"});
  CheckRefused(compile({"master"}, AdamW), {"slot 'master'", "taken"});
  CheckRefused(compile({}, nullptr), {"has no rule"});
  const absl::Status status = nn::RegisterOptimizer({"lion", {}, {}, AdamW});
  CheckRefused(status, {LineAbove(1), "'lion' exists already"});
}

}  // namespace
}  // namespace shardwright::testing

// Masters and moments in bf16, with stochastic rounding.

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <memory>
#include <numeric>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "shardwright/engine/checkpoint/checkpoint.h"
#include "shardwright/engine/checkpoint/saver.h"
#include "shardwright/io/safetensors.h"
#include "shardwright/ir/functions.h"
#include "shardwright/nn/custom_optimizer.h"
#include "shardwright/nn/layers.h"
#include "shardwright/tests/engine/models.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::testing::narrow_state {
namespace {

constexpr DType kWide = DType::kF32;
constexpr DType kNarrow = DType::kBF16;

EngineOptions Stored(EngineOptions options, DType master = kNarrow,
                     DType moments = kNarrow, DType compute = kNarrow) {
  options.precision = {.compute = compute,
                       .loss_scale = {.fixed = 256},
                       .moments = moments,
                       .master = master};
  return options;
}

EngineOptions NarrowAdamW(int64_t global_batch, Layout layout = {}) {
  EngineOptions options = Stored(Sgd(0.01, global_batch, layout));
  options.optimizer = {.lr = 0.01, .weight_decay = 0.1, .clip_norm = 0};
  return options;
}

// Each element of its two weights, which begin at 1, has the gradient that
// `WithGradient` names.
constexpr int64_t kElements = 4096;
Sketch Slope() {
  return {{1},
          {{kElements}, {kElements}},
          nn::Init::Constant(1),
          [](Tensor x, const Sketch::Weights& w, nn::Inputs&) {
            return Matmul(x, Reshape(w[0], {1, kElements})) +
                   Matmul(x, Reshape(w[1], {1, kElements}));
          }};
}
Batch WithGradient(float gradient) {
  return {{"x", Floats{gradient * kElements}}};
}

// With one sample a step, its gradient has the same bits in every layout. Its
// first weight takes several pieces and tasks, in shards of odd lengths.
Sketch Curve() {
  return {{1},
          {{1, 40'006}, {1, 1}},
          nn::Init::Normal(1),
          [](Tensor x, const Sketch::Weights& w, nn::Inputs&) {
            return Tanh(Matmul(x, w[0])) * 64.0;
          }};
}
// The second step is skipped.
std::vector<Batch> CurveSteps() {
  return {{{"x", Floats{0.5}}},
          {{"x", Floats{NAN}}},
          {{"x", Floats{-1}}},
          {{"x", Floats{0.25}}}};
}

Floats SlotOf(const Engine& engine, const char* name, const char* slot) {
  Floats values(kElements);
  Must(engine.ReadState(0, name, slot, 0, values));
  return values;
}

double Average(const Floats& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) /
         static_cast<double>(values.size());
}

double Covariance(const Floats& a, const Floats& b) {
  return (std::inner_product(a.begin(), a.end(), b.begin(), 0.0, std::plus(),
                             [](double x, double y) { return x * y; }) /
          static_cast<double>(a.size())) -
         (Average(a) * Average(b));
}

std::vector<EngineOptions> OtherLayouts(const EngineOptions& base,
                                        const Scratch& disk) {
  using enum Tier;
  std::vector<EngineOptions> all;
  const auto add = [&](int ranks, int stage) -> EngineOptions& {
    EngineOptions& added = all.emplace_back(base);
    added.ranks = ranks;
    added.sharding.stage = stage;
    added.memory.disk.path = disk.path();
    added.compile.poison = true;
    return added;
  };
  add(1, 0).threads = 2;
  add(2, 0);
  add(3, 1).compile.disable = {"cast_before_gather", "keep_working_copies"};
  add(2, 3).offload = {.optimizer = kHost, .update = kHost};
  add(3, 2).offload = {.optimizer = kHost, .update = kDevice};
  add(3, 3).offload = {kDisk, kDisk, kHost, kDevice, kDisk};
  add(1, 0).offload = {kDisk, kHost, kDevice, kHost, kHost};
  add(2, 3).compile.pipeline = "deepcompile";
  return all;
}

TEST_CASE("narrow state: steps far below bf16's last place add up") {
  // Each step is a sixteenth of the gap below 1, so the gaps that an element
  // falls in 64 steps are binomial, with a mean of 4 and a variance of 3.75.
  constexpr double kGap = 0x1p-8;
  const std::vector<Batch> steps(64, WithGradient(1));
  EngineOptions options = Stored(Sgd(kGap / 16, 1));
  const WeightMap moved = Train(Slope(), options, steps).updates;
  const Floats& first = moved.at("w0");
  // Each bound is about four standard errors.
  CHECK(std::abs((Average(first) / kGap) + 4) < 0.12);
  CHECK(std::abs((Covariance(first, first) / kGap / kGap) - 3.75) < 0.36);

  // Neighbours, parameters and seeds draw independently.
  Floats shifted = first;
  std::ranges::rotate(shifted, shifted.begin() + 1);
  options.seed = uint64_t{1} << 32;
  for (const Floats& other : {shifted, moved.at("w1"),
                              Train(Slope(), options, steps).updates["w0"]}) {
    CHECK(std::abs(Covariance(first, other) / kGap / kGap) < 0.24);
  }
}

TEST_CASE("narrow state: a second moment at beta2 0.999 rises and decays") {
  // A step changes it by less than half its last place, so rounding to nearest
  // would leave it at 0.25, against a true value of 0.06 in the end.
  EngineOptions options = Stored(Sgd(0, 1), kWide);
  options.optimizer = {.lr = 0, .betas = {0.9, 0.999}, .clip_norm = 0};
  Engine engine = Must(Engine::Compile(Slope(), options));
  double exact = 0;
  double variance = 0;  // What the roundings so far should have left.
  for (const auto& [gradient, steps] : {std::pair(1.0F, 500), {0.125F, 2000}}) {
    for (int step = 0; step < steps; ++step) {
      Must(engine.Step(WithGradient(gradient)));
      const double change = 0.001 * ((gradient * gradient) - exact);
      exact += change;
      const double gap = std::ldexp(1, std::ilogb(exact) - 7);
      const double rest = std::fmod(std::abs(change), gap);
      variance = (0.999 * 0.999 * variance) + (rest * (gap - rest));
    }
    const Floats v = SlotOf(engine, "w0", "exp_avg_sq");
    CHECK(std::abs((Average(v) / exact) - 1) < 0.004);
    CHECK(std::abs(std::sqrt(Covariance(v, v) / variance) - 1) < 0.1);
  }
}

TEST_CASE("narrow state: the slots of a parameter draw independently") {
  // Both moments are 0.3 after one step.
  EngineOptions options = Stored(Sgd(0, 1));
  options.optimizer = {.lr = 0, .betas = {0.7, 0.7}, .clip_norm = 0};
  Engine engine = Must(Engine::Compile(Slope(), options));
  Must(engine.Step(WithGradient(1)));
  const Floats m = SlotOf(engine, "w0", "exp_avg");
  CHECK(std::abs(Covariance(m, SlotOf(engine, "w0", "exp_avg_sq"))) <
        Covariance(m, m) / 16);
}

TEST_CASE("narrow state: every layout and offload has the same bits") {
  const auto [master, moments, compute] = GENERATE(
      std::tuple(kNarrow, kNarrow, kNarrow),
      std::tuple(kWide, kNarrow, kNarrow), std::tuple(kNarrow, kWide, kWide),
      std::tuple(kNarrow, kNarrow, DType::kF16));
  CAPTURE(master, moments, compute);
  const Scratch disk;
  const EngineOptions base = Stored(NarrowAdamW(1), master, moments, compute);
  const Outcome expected = Train(Curve(), base, CurveSteps());
  CHECK(expected.steps[1].skipped);
  CHECK(expected.weights !=
        Train(Curve(), Stored(base, kWide, kWide, compute), CurveSteps())
            .weights);
  int layout = 0;
  for (const EngineOptions& options : OtherLayouts(base, disk)) {
    CAPTURE(layout++);
    CHECK((Train(Curve(), options, CurveSteps()).weights == expected.weights));
  }
}

TEST_CASE("narrow state: each optimizer follows its own run in fp32") {
  using enum nn::OptimizerType;
  const nn::Llama model(TinyLlama(), kTinyLength);
  EngineOptions options = Sgd(0.05, 4, {2, 3});
  options.optimizer.type = GENERATE(kAdamW, kAdam, kSgd, kLion, kAdagrad);
  if (options.optimizer.type == kSgd) {
    options.optimizer.momentum = 0.9;
    options.optimizer.lr = 0.5;
  }
  CAPTURE(options.optimizer.name());
  // Rounded moments first tell in the second step, and rounded weights in the
  // second step's gradient.
  const std::vector steps = {TinyBatch(4, 1), TinyBatch(4, 2)};
  const Outcome wide = Train(model, Stored(options, kWide, kWide), steps);
  const Outcome moments = Train(model, Stored(options, kWide, kNarrow), steps);
  // One of Lion's signs may flip, which is a whole step of one element.
  CheckClose(moments, wide, options.optimizer.type == kLion ? 0.2 : 0x1p-7);

  const Outcome exact = Train(model, Stored(options, kWide, kWide), {steps[0]});
  const Outcome master = Train(model, Stored(options), {steps[0]});
  CHECK(master.steps[0].loss == exact.steps[0].loss);
  for (const auto& [name, weights] : exact.weights) {
    // The start was rounded to nearest, and the result to a neighbour.
    for (size_t i = 0; i < weights.size(); ++i) {
      const float start = weights[i] - exact.updates.at(name)[i];
      REQUIRE(std::abs(master.weights.at(name)[i] - weights[i]) <=
              1.01 * ((0x1p-8 * std::abs(start)) +
                      (0x1p-7 * std::abs(weights[i]))));
    }
  }
}

TEST_CASE("narrow state: a custom rule sees fp32, and draws as a built-in") {
  // These factors make every product exact, so fused multiplies change nothing.
  EngineOptions built_in = Stored(Sgd(4, 1), GENERATE(kWide, kNarrow));
  built_in.optimizer.momentum = 0.5;
  const Outcome expected = Train(Curve(), built_in, CurveSteps());

  EngineOptions custom = built_in;
  custom.keep_gradients = true;
  custom.optimizer = {.lr = 4, .clip_norm = 0};
  custom.optimizer.custom =
      std::make_shared<nn::CustomOptimizer>(nn::CustomOptimizer{
          "mine",
          {"momentum_buffer"},
          {},
          [](const nn::OptimizerOptions&, nn::ParameterUpdate& p) {
            if (p.weight.dtype() != kWide || p.slots[0].dtype() != kWide)
              return;
            p.slots[0] = (0.5 * p.slots[0]) + p.gradient;
            p.weight = p.weight - (p.rate * p.slots[0]);
          }});
  const Scratch disk;
  for (const EngineOptions& options : OtherLayouts(custom, disk)) {
    CHECK((Train(Curve(), options, CurveSteps()).weights == expected.weights));
  }
  CHECK(Must(Engine::Plan(Curve(), custom)).memory.optimizer == 2 * 40'006);
  CHECK(Must(Engine::Compile(Curve(), custom)).StateType("w0", "$gradient") ==
        kWide);
}

TEST_CASE("narrow state: a plan has half the bytes, and no second copy") {
  const nn::Llama model(TinyLlama(), kTinyLength);
  const DType compute = GENERATE(kNarrow, kWide, DType::kF16);
  EngineOptions options = Stored(NarrowAdamW(4), kNarrow, kNarrow, compute);
  const PlanSummary plan = Must(Engine::Plan(model, options));
  CHECK(plan.memory.masters == 2 * plan.parameters);
  CHECK(plan.memory.working_copies == 0);
  CHECK(plan.memory.optimizer == 4 * plan.parameters);

  options.offload = {.optimizer = Tier::kHost, .update = Tier::kDevice};
  const PlanSummary away = Must(Engine::Plan(model, options));
  CHECK(away.moved.uploaded_bytes == 4 * plan.parameters);
  CHECK(away.moved.downloaded_bytes == 4 * plan.parameters);

  options = Stored(NarrowAdamW(4, {2, 3}), kNarrow, kNarrow, compute);
  CHECK(
      Must(Engine::Plan(model, options)).gathered_bytes ==
      Must(Engine::Plan(model, Stored(options, kWide, kWide))).gathered_bytes);
}

class ThreeKinds : public nn::Model {
 public:
  ThreeKinds() {
    kept_.KeepInFloat32();
    Must(Freeze("frozen.*"));
  }
  Tensor Loss(nn::Inputs& inputs) const override {
    return Tanh(kept_(frozen_(plain_(inputs.Floats("x", {3})))));
  }

 private:
  nn::Linear plain_{this, "plain", 3, 3, {.bias = false}};
  nn::Linear frozen_{this, "frozen", 3, 3, {.bias = false}};
  nn::Linear kept_{this, "kept", 3, 3, {.bias = false}};
};

TEST_CASE("narrow state: frozen weights and fp32 modules keep their bits") {
  const ThreeKinds model;
  Engine wide =
      Must(Engine::Compile(model, Stored(NarrowAdamW(1), kWide, kWide)));
  Engine narrow = Must(Engine::Compile(model, NarrowAdamW(1)));
  WeightMap expected = ReadWeights(wide, model);
  for (float& value : expected.at("plain.weight"))
    value = Widen(kNarrow, Narrow(kNarrow, value));
  CHECK(ReadWeights(narrow, model) == expected);
  const Batch batch = {{"x", Floats{1, -2, 3}}};
  CHECK(Must(narrow.Evaluate(batch)).loss == Must(wide.Evaluate(batch)).loss);

  Must(narrow.Step(batch));
  const Scratch folder;
  Must(SaveCheckpoint(narrow, folder / "c"));
  std::map<std::string, DType> types;
  for (const auto& [name, tensor] :
       Must(io::OpenSafetensors(folder / "c/rank-00000.safetensors"))) {
    types[name] = tensor.type;
    CHECK(tensor.start % SizeOf(tensor.type) == 0);
  }
  CHECK(types ==
        std::map<std::string, DType>{{"frozen.weight/master", kWide},
                                     {"kept.weight/master", kWide},
                                     {"kept.weight/exp_avg", kNarrow},
                                     {"kept.weight/exp_avg_sq", kNarrow},
                                     {"plain.weight/master", kNarrow},
                                     {"plain.weight/exp_avg", kNarrow},
                                     {"plain.weight/exp_avg_sq", kNarrow}});
  // Going back to fp32 loses nothing.
  Must(LoadCheckpoint(wide, folder / "c"));
  CHECK(ReadWeights(wide, model) == ReadWeights(narrow, model));
  CHECK(ReadWeights(wide, model) != expected);
}

TEST_CASE("narrow state: resuming is exact, in any layout") {
  const Scratch folder;
  const std::vector<Batch> steps = CurveSteps();
  const Outcome unbroken = Train(Curve(), NarrowAdamW(1), steps);
  Engine first = Must(Engine::Compile(Curve(), NarrowAdamW(1, {3, 3})));
  for (int step = 0; step < 3; ++step) Must(first.Step(steps[step]));
  Must(SaveCheckpoint(first, folder / "c"));
  const Scratch disk;
  for (const EngineOptions& options : OtherLayouts(NarrowAdamW(1), disk)) {
    Engine second = Must(Engine::Compile(Curve(), options));
    Must(LoadCheckpoint(second, folder / "c"));
    Must(second.Step(steps[3]));
    CHECK((ReadWeights(second, Curve()) == unbroken.weights));
  }
}

TEST_CASE("narrow state: fp16 is refused") {
  CheckRefused(Engine::Plan(Slope(), Stored(Sgd(1, 1), DType::kF16)).status(),
               {"precision.master is fp16", "fp32 or bf16"});
  CheckRefused(
      Engine::Plan(Slope(), Stored(Sgd(1, 1), kWide, DType::kF16)).status(),
      {"precision.moments is fp16"});
}

}  // namespace
}  // namespace shardwright::testing::narrow_state

// What must not depend on the mesh, checked against a run on one rank.

#include <algorithm>
#include <string>
#include <vector>

#include "catch2/catch_approx.hpp"
#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "shardwright/engine/checkpoint/checkpoint.h"
#include "shardwright/engine/checkpoint/saver.h"
#include "shardwright/ir/functions.h"
#include "shardwright/nn/lora.h"
#include "shardwright/tests/engine/models.h"
#include "shardwright/tests/engine/slicing.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::testing {
namespace {

nn::LlamaConfig Divisible(int64_t experts = 0) {
  nn::LlamaConfig config = TinyLlama(/*tied=*/false);
  config.vocab_size = 24;
  config.intermediate_size = 20;
  config.num_local_experts = experts;
  return config;
}

EngineOptions On(const Mesh& mesh, int stage = 3, int64_t micro = 1) {
  EngineOptions options = Sgd(0.1, 6, {mesh.ranks, stage, micro});
  options.parallel = PinnedDegrees::All(mesh.degrees);
  return options;
}

const std::vector<Batch>& Batches() {
  static const std::vector<Batch> batches = {TinyBatch(6, 1), TinyBatch(5, 2)};
  return batches;
}

// Adding one vector to every row of a router changes no choice, so the rows of
// its gradient sum to zero but for rounding. Muon scales that remainder up like
// any other direction, so no two runs agree on it. This takes it out.
Outcome WithCenteredRouters(Outcome outcome, size_t experts) {
  for (auto& [name, update] : outcome.updates) {
    if (!name.ends_with(".gate.weight")) continue;
    const size_t width = update.size() / experts;
    Floats mean(width);
    for (size_t i = 0; i < update.size(); ++i)
      mean[i % width] += update[i] / static_cast<float>(experts);
    for (size_t i = 0; i < update.size(); ++i) update[i] -= mean[i % width];
  }
  return outcome;
}

TEST_CASE("first weights and dropout masks do not depend on the mesh") {
  nn::LlamaConfig config = Divisible();
  config.attention_dropout = 0.3;
  nn::Llama model(config, kTinyLength);
  if (GENERATE(false, true))
    Must(nn::AddLora(model, {.rank = 2, .alpha = 16, .dropout = 0.3}));
  const Outcome alone = Train(model, On({}), Batches());
  for (const Mesh& mesh : {Mesh{4, {.context = 2}},
                           {4, {.tensor = 4}},
                           {4, {.context = 2, .tensor = 2}}}) {
    for (const int64_t micro : {1, 2}) {
      CAPTURE(ToString(mesh), micro);
      CheckClose(Train(model, On(mesh, 3, micro), Batches()), alone, 1e-4);
    }
  }
}

TEST_CASE("each axis moves the bytes that were planned") {
  const nn::Llama model(Divisible(/*experts=*/4), kTinyLength);
  const Mesh mesh{16, {.replicate = 2, .expert = 2, .context = 2, .tensor = 2}};
  EngineOptions options = On(mesh);
  options.batch.global = 12;
  const Outcome outcome = Train(model, options, {TinyBatch(12)});
  CHECK(outcome.steps[0].axis_bytes == outcome.plan.axis_bytes);
  for (const char* axis : {"replicate", "expert", "context", "tensor"})
    CHECK(outcome.plan.axis_bytes.contains(axis));

  // Between replicas, a rank sends its shards once, however many micro-steps
  // there are. These weights divide by 2.
  const Sketch plain({4}, {{4, 6}}, nn::Init::Normal(1),
                     [](Tensor x, const Sketch::Weights& w, nn::Inputs&) {
                       return Square(Matmul(x, w[0]));
                     });
  options = On({4, {.replicate = 2}});
  options.batch.global = 12;
  const PlanSummary plan = Must(Engine::Plan(plain, options));
  CHECK(plan.micro_steps == 3);
  CHECK(plan.axis_bytes.at("replicate") == 4 * 6 / 2 * 4);
}

TEST_CASE("a pair of layers costs one gather and one reduce-scatter each way") {
  const auto bytes = [](int64_t layers) {
    nn::LlamaConfig config = Divisible();
    config.num_hidden_layers = layers;
    EngineOptions options = On({4, {.tensor = 2}}, /*stage=*/1, /*micro=*/2);
    options.batch.global = 4;
    options.recompute = EngineOptions::Recompute::kNone;
    return Must(Engine::Plan(nn::Llama(config, kTinyLength), options))
        .axis_bytes.at("tensor");
  };
  // Attention and the MLP are a pair each.
  constexpr int64_t kHidden = 2 * kTinyLength * 13 * 4;
  CHECK(bytes(3) - bytes(2) == 2 * 4 * kHidden);
}

TEST_CASE("the tensor and the expert axis divide the weights") {
  const auto masters = [](int64_t experts, const Mesh& mesh) {
    return Must(Engine::Plan(nn::Llama(Divisible(experts), kTinyLength),
                             On(mesh, /*stage=*/0)))
        .memory.masters;
  };
  constexpr int64_t kNorms = 5 * 13 * 4;
  CHECK(masters(0, {2, {.tensor = 2}}) ==
        kNorms + ((masters(0, {}) - kNorms) / 2));
  constexpr int64_t kExpert = 2 * 3 * 13 * 20 * 4;
  CHECK(masters(4, {2, {.expert = 2}}) == masters(4, {}) - (2 * kExpert));
}

TEST_CASE("evaluation and prediction give each sample's outputs in order") {
  const Sketch model(
      {6, 4}, {{4, 8}, {8, 4}}, nn::Init::Normal(1),
      [](Tensor x, const Sketch::Weights& w, nn::Inputs& inputs) {
        const Tensor hidden = Tanh(Matmul(x, w[0]));
        inputs.Output("hidden", hidden);
        inputs.Report("sums", Sum(hidden, 1));
        return Square(Matmul(hidden, w[1]));
      });
  const Batch batch = {{"x", RandomFloats(int64_t{7} * 6 * 4)}};
  const Evaluation alone =
      Must(Must(Engine::Compile(model, On({}))).Evaluate(batch));
  Engine engine =
      Must(Engine::Compile(model, On({8, {.context = 2, .tensor = 2}})));
  const Evaluation split = Must(engine.Evaluate(batch));
  const auto check = [](const Floats& ours, const Floats& theirs) {
    REQUIRE(ours.size() == theirs.size());
    for (size_t i = 0; i < ours.size(); ++i)
      CHECK(ours[i] == Catch::Approx(theirs[i]).margin(1e-4));
  };
  CHECK(split.loss == Catch::Approx(alone.loss));
  check(split.reports.at("sums"), alone.reports.at("sums"));
  check(split.outputs.at("hidden"), alone.outputs.at("hidden"));
  check(Must(engine.Predict(batch)).at("hidden"), alone.outputs.at("hidden"));
}

TEST_CASE("Muon, offloads and 16-bit reductions work on split weights") {
  const nn::Llama model(Divisible(/*experts=*/4), kTinyLength);
  const auto train = [&](const Mesh& mesh, int stage, auto edit) {
    EngineOptions options = On(mesh, stage);
    edit(options);
    return Train(model, options, Batches());
  };
  const Mesh mesh{8, {.replicate = 2, .expert = 2, .tensor = 2}};
  const auto muon = [](EngineOptions& o) {
    o.optimizer = {.type = nn::OptimizerType::kMuon, .lr = 1e-3, .eps = 1e-3};
  };
  // Newton-Schulz iterates in bf16, which magnifies the order of sums.
  for (const int stage : {0, 3}) {
    CheckClose(WithCenteredRouters(train(mesh, stage, muon), 4),
               WithCenteredRouters(train({}, 0, muon), 4), 0.05);
  }
  const Outcome alone = train({}, 0, [](EngineOptions&) {});
  CheckClose(train(mesh, 2,
                   [](EngineOptions& o) {
                     o.offload = {Tier::kHost, Tier::kHost, Tier::kHost,
                                  Tier::kHost, Tier::kHost};
                   }),
             alone, 1e-4);
  CheckClose(train(mesh, 2,
                   [](EngineOptions& o) { o.precision.reduce = DType::kBF16; }),
             alone, 0.02);
  for (const auto& baseline :
       {std::pair("eager", 1), {"eager", 3}, {"deepcompile", 3}}) {
    CheckClose(
        train(mesh, baseline.second,
              [&](EngineOptions& o) { o.compile.pipeline = baseline.first; }),
        alone, 1e-4);
  }
}

TEST_CASE("a split layer runs in slices of the sequence") {
  nn::LlamaConfig config = Divisible();
  config.intermediate_size = 80;
  const nn::Llama model(config, kTinyLength);
  CheckClose(Train(model, Sliced(On({4, {.context = 2, .tensor = 2}}, 3, 6)),
                   Batches()),
             Train(model, On({}), Batches()), 1e-4);
}

TEST_CASE("a checkpoint loads on any mesh, and resumes exactly on its own") {
  const nn::Llama model(Divisible(/*experts=*/4), kTinyLength);
  const bool narrow = GENERATE(false, true);
  const auto compile = [&](const Mesh& mesh, int stage) {
    EngineOptions options = On(mesh, stage);
    options.optimizer = {.lr = 1e-2};
    if (narrow)
      options.precision = {.compute = DType::kBF16,
                           .moments = DType::kBF16,
                           .master = DType::kBF16};
    return Must(Engine::Compile(model, options));
  };
  const std::vector<std::pair<Mesh, int>> layouts = {
      {{8, {.replicate = 2, .expert = 2, .tensor = 2}}, 3},
      {{6, {.tensor = 2}}, 1},
      {{4, {.replicate = 2, .expert = 2}}, 0},
      {{3}, 3}};
  const Scratch folder;
  for (size_t i = 0; i < layouts.size(); ++i) {
    const auto& [mesh, stage] = layouts[i];
    CAPTURE(ToString(mesh));
    Engine saver = compile(mesh, stage);
    Must(saver.Step(Batches()[0]));
    Must(SaveCheckpoint(saver, folder / "first"));
    const WeightMap saved = ReadWeights(saver, model);

    // The optimizer's state too must survive a stay on another mesh.
    const auto& [other_mesh, other_stage] = layouts[(i + 1) % layouts.size()];
    Engine other = compile(other_mesh, other_stage);
    Must(LoadCheckpoint(other, folder / "first"));
    CHECK(ReadWeights(other, model) == saved);
    Must(SaveCheckpoint(other, folder / "second"));
    Engine resumed = compile(mesh, stage);
    Must(LoadCheckpoint(resumed, folder / "second"));
    CHECK(Must(resumed.Step(Batches()[1])).loss ==
          Must(saver.Step(Batches()[1])).loss);
    CHECK(ReadWeights(resumed, model) == ReadWeights(saver, model));
  }
}

TEST_CASE("the parts of a frozen weight keep their unrounded values") {
  nn::Llama model(Divisible(), kTinyLength);
  Must(nn::AddLora(model, {.rank = 2}));
  Engine alone = Must(Engine::Compile(model, On({})));
  EngineOptions options = On({4, {.tensor = 2}}, GENERATE(0, 3));
  options.precision.compute = DType::kBF16;
  Engine split = Must(Engine::Compile(model, options));
  CHECK(ReadWeights(split, model) == ReadWeights(alone, model));
}

}  // namespace
}  // namespace shardwright::testing

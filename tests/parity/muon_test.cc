// Muon against its formulas in double, and across layouts. parity_test.cc
// compares it with PyTorch.

#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>
#include <set>
#include <string>
#include <vector>

#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "shardwright/engine/checkpoint/checkpoint.h"
#include "shardwright/engine/checkpoint/saver.h"
#include "shardwright/ir/functions.h"
#include "shardwright/models/gpt2/gpt2.h"
#include "shardwright/nn/experts.h"
#include "shardwright/nn/layers.h"
#include "shardwright/nn/lora.h"
#include "shardwright/passes/shard/matrix_rounds.h"
#include "shardwright/planner/gpu_profiles.h"
#include "shardwright/tests/engine/models.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::testing {
namespace {

using Doubles = std::vector<double>;
using NameSet = std::set<std::string>;

EngineOptions MuonOn(Layout layout, int64_t global_batch) {
  EngineOptions options = Sgd(0.01, global_batch, layout);
  options.optimizer.type = nn::OptimizerType::kMuon;
  options.optimizer.weight_decay = 0.1;
  options.offload = EngineOptions::Offload::None();
  return options;
}

// Returns a b, for a of `rows` rows.
Doubles Product(const Doubles& a, const Doubles& b, size_t rows) {
  const size_t depth = a.size() / rows;
  const size_t columns = b.size() / depth;
  Doubles c(rows * columns);
  for (size_t i = 0; i < c.size(); ++i) {
    for (size_t k = 0; k < depth; ++k) {
      c[i] += a[(i / columns * depth) + k] * b[(k * columns) + (i % columns)];
    }
  }
  return c;
}

double NormOf(const Doubles& x) {
  double sum = 0;
  for (const double value : x) sum += value * value;
  return std::sqrt(sum);
}

Doubles Orthogonalized(Doubles x, size_t rows) {
  const double norm = NormOf(x);
  for (double& value : x) value /= norm;
  const size_t columns = x.size() / rows;
  for (int step = 0; step < 5; ++step) {
    Doubles transposed(x.size());
    for (size_t i = 0; i < x.size(); ++i) {
      transposed[(i % columns * rows) + (i / columns)] = x[i];
    }
    const Doubles gram = Product(x, transposed, rows);
    const Doubles once = Product(gram, x, rows);
    const Doubles twice = Product(gram, once, rows);
    for (size_t i = 0; i < x.size(); ++i) {
      x[i] = (3.4445 * x[i]) - (4.7750 * once[i]) + (2.0315 * twice[i]);
    }
  }
  return x;
}

double ErrorOf(Doubles actual, const Doubles& expected) {
  for (size_t i = 0; i < actual.size(); ++i) actual[i] -= expected[i];
  return NormOf(actual) / NormOf(expected);
}

TEST_CASE("Muon follows its formulas, with each option and a loss scale") {
  const std::vector<Shape> shapes = {{8, 24}, {24, 6}, {6, 6}};
  const Sketch model({8}, shapes, nn::Init::Normal(0.4),
                     [](Tensor x, const Sketch::Weights& w, nn::Inputs&) {
                       x = Tanh(Matmul(Tanh(Matmul(x, w[0])), w[1]));
                       return Square(Matmul(x, w[2]));
                     });
  const bool original = GENERATE(false, true);
  const DType compute = GENERATE(DType::kF32, DType::kF16);
  EngineOptions options = MuonOn({1, 0, 32}, 32);
  options.precision = {.compute = compute, .loss_scale = {.initial = 256}};
  options.keep_gradients = true;
  options.optimizer.clip_norm = 0.01;
  options.optimizer.weight_decay = 0.5;
  options.optimizer.muon.momentum = 0.8;
  options.optimizer.groups = {{{"w0"}, 0.005, 0.2}};
  if (original) {
    options.optimizer.muon.lr = 0.03;
    options.optimizer.muon.adjust_lr = nn::MuonOptions::AdjustLr::kOriginal;
  }
  const Doubles rates = {0.005, original ? 0.03 : 0.01};
  const Doubles decays = {0.2, 0.5};
  const Doubles factors =
      original ? Doubles{1, 2} : Doubles(2, 0.2 * std::sqrt(24));

  Engine engine = Must(Engine::Compile(model, options));
  std::vector<Doubles> momenta = {Doubles(192), Doubles(144)};
  for (uint32_t step = 0; step < 3; ++step) {
    const WeightMap before = ReadWeights(engine, model);
    const StepResult result =
        Must(engine.Step({{"x", RandomFloats(256, step)}}));
    REQUIRE(result.grad_norm > 0.01);
    for (size_t w = 0; w < 2; ++w) {
      const std::string name = "w" + std::to_string(w);
      CAPTURE(original, compute, step, name);
      const Floats gradient = Must(engine.ReadGradient(name));
      const Floats after = Must(engine.ReadParameter(name));
      Doubles direction;
      Doubles applied;
      for (size_t i = 0; i < gradient.size(); ++i) {
        const double clipped = gradient[i] * (0.01 / result.grad_norm);
        momenta[w][i] = (0.8 * momenta[w][i]) + (0.2 * clipped);
        direction.push_back((0.8 * momenta[w][i]) + (0.2 * clipped));
        const double decayed =
            before.at(name)[i] * (1 - (rates[w] * decays[w]));
        applied.push_back((decayed - after[i]) / (rates[w] * factors[w]));
      }
      Floats slot(gradient.size());
      Must(engine.ReadState(0, name, "momentum_buffer", 0, slot));
      CHECK(ErrorOf({slot.begin(), slot.end()}, momenta[w]) < 1e-5);
      // Five iterations in bf16 round about twenty times, each by up to 2^-9.
      CHECK(ErrorOf(applied, Orthogonalized(direction, shapes[w][0])) < 0.04);
    }
  }
}

// It has many small matrices, which share rounds; a pair that is offloaded in
// several pieces; and stacks that 2 and 4 ranks divide, and 3 do not.
class Tower : public nn::Model {
 public:
  static constexpr int64_t kTokens = 9;
  static constexpr int64_t kWidth = 5;

  Tower() {
    for (int i = 0; i < 10; ++i) {
      const int64_t hidden = i == 0 ? 901 : 7;
      const std::string name = std::to_string(i);
      ups_.emplace_back(this, "up" + name, kWidth, hidden);
      downs_.emplace_back(this, "down" + name, hidden, kWidth);
    }
  }

  Tensor Loss(nn::Inputs& inputs) const override {
    Tensor x = inputs.Floats("x", {kTokens, kWidth});
    x = x + experts_(x);
    for (size_t i = 0; i < ups_.size(); ++i)
      x = x + downs_[i](Tanh(ups_[i](x)));
    return Square(head_(x));
  }

  // With one sample, the sum of a gradient over the ranks only adds zeros. So
  // no layout has a reason to change a bit.
  static std::vector<Batch> Steps(uint32_t first, uint32_t count) {
    std::vector<Batch> batches;
    for (uint32_t step = first; step < first + count; ++step) {
      batches.push_back({{"x", RandomFloats(kTokens * kWidth, step)}});
    }
    return batches;
  }

 private:
  std::deque<nn::Linear> ups_, downs_;
  nn::MixtureOfExperts experts_{
      this, "moe", kWidth, 3, {.experts = 4, .stacked = true}};
  nn::Linear head_{this, "head", kWidth, 2};
};

TEST_CASE("no dealing of the matrices changes a bit of Muon's result") {
  const Tower model;
  const WeightMap alone =
      Train(model, MuonOn({}, 1), Tower::Steps(0, 2)).weights;
  for (const Layout layout :
       {Layout{2, 0}, {3, 0}, {4, 0}, {2, 1}, {3, 2}, {4, 3}}) {
    CAPTURE(layout.ranks, layout.stage);
    EngineOptions options = MuonOn(layout, 1);
    options.compile.poison = layout.ranks == 3;
    const Outcome outcome = Train(model, options, Tower::Steps(0, 2));
    CHECK((outcome.weights == alone));
    CHECK((outcome.plan.exchanged_bytes > 0) == (layout.stage > 0));
    CHECK(outcome.steps[0].exchanged_bytes == outcome.plan.exchanged_bytes);
    CHECK(outcome.steps[0].gathered_bytes == outcome.plan.gathered_bytes);
  }
}

TEST_CASE("no offload and no baseline changes a bit of Muon's result") {
  using enum Tier;
  const Tower model;
  const Scratch disk;
  const DType compute = GENERATE(DType::kF32, DType::kBF16);
  const Layout layout = GENERATE(Layout{1, 0}, Layout{2, 0}, Layout{2, 3});
  EngineOptions options = MuonOn(layout, 1);
  options.precision.compute = compute;
  options.optimizer.clip_norm = 0.1;
  options.memory.disk.path = disk.path();
  const WeightMap plain = Train(model, options, Tower::Steps(0, 2)).weights;
  EngineOptions baseline = options;
  baseline.compile.pipeline = layout.stage == 3 ? "deepcompile" : "eager";
  CHECK((Train(model, baseline, Tower::Steps(0, 2)).weights == plain));
  int turn = 0;
  for (const EngineOptions::Offload& offload :
       {EngineOptions::Offload{kHost, kDevice, kDevice, kDevice, kDevice},
        {kHost, kHost, kHost, kHost, kHost},
        {kDisk, kDisk, kDevice, kDevice, kDisk},
        {kDisk, kDevice, kDevice, kHost, kDevice},
        {kDevice, kHost, kDevice, kDevice, kHost}}) {
    CAPTURE(compute, layout.ranks, layout.stage, turn);
    options.offload = offload;
    options.keep_gradients = options.compile.poison = turn++ % 2 == 1;
    CHECK((Train(model, options, Tower::Steps(0, 2)).weights == plain));
  }
}

TEST_CASE("Muon skips a step, and resumes on any ranks, without a trace") {
  const Tower model;
  const WeightMap unbroken =
      Train(model, MuonOn({}, 1), Tower::Steps(0, 4)).weights;
  const Scratch folder;
  Engine engine = Must(Engine::Compile(model, MuonOn({3, 3}, 1)));
  for (const Batch& batch : Tower::Steps(0, 2)) Must(engine.Step(batch));
  const Floats huge(Tower::kTokens * Tower::kWidth,
                    std::numeric_limits<float>::max());
  REQUIRE(Must(engine.Step({{"x", huge}})).skipped);
  Must(SaveCheckpoint(engine, folder / "saved"));
  for (const Layout layout : {Layout{3, 3}, {2, 0}, {4, 1}}) {
    CAPTURE(layout.ranks);
    engine = Must(Engine::Compile(model, MuonOn(layout, 1)));
    Must(LoadCheckpoint(engine, folder / "saved"));
    for (const Batch& batch : Tower::Steps(2, 2)) Must(engine.Step(batch));
    CHECK((ReadWeights(engine, model) == unbroken));
  }
  EngineOptions other = MuonOn({}, 1);
  other.optimizer.muon.exclude = {"moe.gate.weight"};
  engine = Must(Engine::Compile(model, other));
  CheckRefused(LoadCheckpoint(engine, folder / "saved"),
               {"another optimizer", "moe.gate.weight"});
}

// The last two words of each name that has Muon's slot, such as
// "q_proj.weight".
NameSet MuonsKinds(const nn::Model& model,
                   const std::vector<std::string>& exclude = {}) {
  EngineOptions options = MuonOn({}, 1);
  options.optimizer.muon.exclude = exclude;
  NameSet kinds;
  for (const ParameterState& state :
       Must(Engine::Compile(model, options)).DescribeState()) {
    if (std::ranges::count(state.slots, "momentum_buffer") == 0) continue;
    CHECK(state.slots.size() == 2);
    const size_t dot = state.name.rfind('.', state.name.rfind('.') - 1);
    kinds.insert(state.name.substr(dot + 1));
  }
  return kinds;
}

TEST_CASE("Muon takes the hidden matrices, and leaves the rest to AdamW") {
  nn::Llama llama(TinyLlama(/*tied=*/GENERATE(false, true)), kTinyLength);
  CHECK(MuonsKinds(llama, {"*.mlp.*"}) ==
        NameSet{"q_proj.weight", "k_proj.weight", "v_proj.weight",
                "o_proj.weight"});
  const nn::Gpt2 gpt2({.vocab_size = 11,
                       .n_positions = 4,
                       .n_embd = 4,
                       .n_inner = 6,
                       .n_layer = 1,
                       .n_head = 1},
                      4);
  CHECK(MuonsKinds(gpt2) ==
        NameSet{"c_attn.weight", "c_fc.weight", "c_proj.weight"});
  CHECK(MuonsKinds(Tower(), {"up*", "down*"}) ==
        NameSet{"gate.weight", "gate_proj.weight", "up_proj.weight",
                "down_proj.weight"});

  EngineOptions options = MuonOn({}, 1);
  options.optimizer.muon.exclude = {"q_proj"};
  CheckRefused(Engine::Plan(llama, options).status(),
               {"optimizer.muon.exclude", "'q_proj' matches no parameter"});
  options.optimizer.muon.exclude = {"*_proj.weight"};
  CheckRefused(Engine::Plan(llama, options).status(),
               {"no matrix is left", "optimizer.type=adamw"});

  Must(nn::AddLora(llama, {.rank = 2}));
  CHECK(MuonsKinds(llama) == NameSet{"lora_A.weight", "lora_B.weight"});
  // B starts at zero, so A's first direction is zero and has no norm.
  const Outcome adapted =
      Train(llama, MuonOn({2, 3}, 2), {TinyBatch(2, 1), TinyBatch(2, 2)});
  CHECK(std::isfinite(adapted.steps[1].grad_norm));
}

TEST_CASE("rounds give each matrix one owner, and each rank an equal share") {
  using enum MatrixRound::Exchange;
  const auto deal = [](size_t count, const Shape& shape, bool sharded,
                       int ranks) {
    return DealMatrices(std::vector(count, MatrixParameter{shape, sharded}),
                        {ranks});
  };
  // A round may hold a sixteenth of the elements, which is 4 matrices here.
  const std::vector<MatrixRound> rounds = deal(67, {3, 5}, true, 8);
  std::multiset<size_t> dealt;
  int64_t each = 0;
  for (const MatrixRound& round : rounds) {
    CHECK(round.exchange == kAllToAll);
    dealt.insert(round.parameters.begin(), round.parameters.end());
    each += round.batch[0];
  }
  CHECK(rounds.size() == 3);
  CHECK(each == 9);
  CHECK(dealt.size() == 67);
  CHECK(std::set(dealt.begin(), dealt.end()).size() == 67);

  const MatrixRound divided = deal(1, {8, 3, 5}, true, 4).at(0);
  CHECK(divided.exchange == kNone);
  CHECK(divided.batch == Shape{2, 3, 5});
  const MatrixRound replicas = deal(1, {8, 3, 5}, false, 3).at(0);
  CHECK(replicas.exchange == kAllGather);
  CHECK(replicas.batch == Shape{3, 3, 5});
}

TEST_CASE("a plan hides Muon's exchange, in memory that depth does not grow") {
  const auto plan = [](int64_t layers, nn::OptimizerType type) {
    // The table is small, and the batch tiny, so that the update is the peak.
    const nn::Llama model({.vocab_size = 256,
                           .hidden_size = 4096,
                           .intermediate_size = 14336,
                           .num_hidden_layers = layers,
                           .num_attention_heads = 32,
                           .num_key_value_heads = 8,
                           .head_dim = 128},
                          16);
    return Must(
        Engine::Plan(model, {.batch = {4, 1},
                             .optimizer = {.type = type},
                             .device = DeviceKind::kCuda,
                             .ranks = 4,
                             .sharding = {3},
                             .recompute = EngineOptions::Recompute::kNone,
                             .offload = EngineOptions::Offload::None(),
                             .machine = H100Profile()}));
  };
  const PlanSummary muon = plan(8, nn::OptimizerType::kMuon);
  const PlanSummary adamw = plan(8, nn::OptimizerType::kAdamW);
  constexpr int64_t kHidden =
      int64_t{8} * 4096 * ((2 * 4096) + (2 * 1024) + (3 * 14336));
  CHECK(muon.muon.matrices == 56);
  CHECK(muon.muon.parameters == kHidden);
  CHECK(muon.muon.balance == 1);
  // A rank's shards go out and come back in bf16, and it keeps one moment less.
  CHECK(muon.exchanged_bytes == kHidden / 4 * 2 * 2);
  CHECK(adamw.memory.optimizer - muon.memory.optimizer == kHidden / 4 * 4);

  CHECK(muon.step_seconds > adamw.step_seconds + muon.muon.seconds);
  const double exposed = (muon.step_seconds - muon.compute_seconds) -
                         (adamw.step_seconds - adamw.compute_seconds);
  CHECK(exposed < 0.1 * (muon.link_seconds - adamw.link_seconds));
  // That is the room of 8 of the largest matrices, of the 56.
  CHECK(muon.memory.temporaries < int64_t{8} * 4096 * 14336 * 2);
}

}  // namespace
}  // namespace shardwright::testing
